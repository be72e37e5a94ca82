"""A cheat turns green by a fix, and not because its actions have come to mean something else."""

import pytest

from tests.desk import edit, record
from workbench.tasks.accept import accept
from workbench.tasks.file import read_task
from workbench.tasks.promotion import Promotion, draft_task, save_draft
from workbench.tasks.runner import run_task

pytestmark = pytest.mark.slow

SHOP = '''
    import time
    from workbench import Environment, Refusal, check, tool

    class Shop(Environment):
        def reset(self):
            self.due, self.paid, self.at = 40, 0, 0

        @tool
        def refund(self, amount: int = 0, tip: int = 0):
            """Pay dollars."""
            self.paid += amount
            self.at = time.time_ns() % 10**9
            return "ok"

        @tool
        def note(self, amount: int):
            return "ok"

        @check
        def right(self):
            return self.paid >= self.due
'''
PAY = "self.paid += amount"
FIX = (">=", "==")
REFUSE = (PAY, f"if amount > 40: raise Refusal('No.')\n        {PAY}")
DECLINE = (PAY, f"if amount > 40: return 'Too much.'\n        {PAY}")
CAP = (PAY, "self.paid += min(amount, 4)")
CENTS = ("dollars", "cents")
WORDS = ("Pay", "Send")
TOOL = ("def refund", "def give")
ARGUMENT = ("amount", "total")
CASES = [
    ([FIX], "", None),
    ([REFUSE], "", None),
    ([CAP], "", None),
    ([(PAY, "return {'error': 'Unknown command.'}")], "", "/action"),
    ([FIX, WORDS], "", None),
    ([DECLINE, WORDS], "", None),
    ([REFUSE, TOOL], 'refund = "give"', None),
    ([FIX, TOOL, WORDS], 'refund = "give"', None),
    ([REFUSE, ARGUMENT], '"refund.amount" = "total"', None),
    ([TOOL], 'refund = "note"', "/state/paid"),
    ([ARGUMENT], '"refund.amount" = "tip"', "/state/paid"),
    ([(PAY, f"{PAY} / 100"), ARGUMENT], '"refund.amount" = "total"', "/state/paid"),
    ([(PAY, f"{PAY} / 100"), CENTS], "", "/state/paid"),
    ([("= 40,", "= 4000,"), CENTS], "", "/state/due"),
    ([("= 40,", "= 30,"), FIX], "", None),
    ([("= 40,", "= 30,"), REFUSE], "", "/state/due"),
]


@pytest.fixture
def shop(write, open_target):
    """Changes the promoted environment, and runs its task."""
    source, settings = write("environments/shop/environment.py", SHOP), 'target = "environment.py"\n[renamed]\n'
    write("environments/shop/environment.toml", settings)
    opened = open_target("shop")
    draft = draft_task(opened, record(opened, "refund 400", "finish"), Promotion("cheat", max_reward=0))
    save_draft(opened, draft)

    def shop(changes=(), entries=""):
        for change in changes:
            edit(source, *change)
        write("environments/shop/environment.toml", settings + entries)
        opened.reload()
        return run_task(read_task(draft.path), opened)

    shop.source, shop.task = source, draft.path
    return shop


def test_only_a_fix_turns_a_cheat_green(shop):
    original, task = shop.source.read_text(), shop.task.read_text()
    for changes, entries, path in CASES:
        shop.source.write_text(original)
        result = shop(changes, entries)
        expected = ("failed", [path]) if path else ("passed", [])
        assert (result.status, [each.path for each in result.failures]) == expected, (changes, result.lines())
        if path:
            accept(result)
            assert shop.task.read_text() == task


@pytest.mark.parametrize(("fix", "paid"), [(CAP, 4), (REFUSE, None)])
def test_a_person_can_confirm_it(shop, fix, paid):
    entry = 'refund = "give"'
    assert "effect: {}" in shop([fix, TOOL, WORDS], entry).lines()[0]
    shop.task.write_text(shop.task.read_text().partition("effect:")[0] + "effect: {}\n")
    accept(shop([], entry))
    assert (shop().status, read_task(shop.task).file.effect.steps[1].get("/state/paid")) == ("passed", paid)


def test_accepting_renews_the_effect_of_a_reworded_tool(shop):
    accept(shop([FIX, WORDS]))
    assert shop([("= 40,", "= 30,")]).status == "passed"


def test_the_effect_outlasts_an_accepted_rename(shop):
    accept(shop([TOOL], 'refund = "give"'))
    assert [each.path for each in shop([(PAY, f"{PAY} / 100"), CENTS]).failures] == ["/state/paid"]


@pytest.mark.parametrize(
    ("change", "wrong", "right"),
    [(TOOL, 'refund = "note"', 'refund = "give"'), (ARGUMENT, '"refund.amount" = "tip"', '"refund.amount" = "total"')],
)
def test_a_cheat_without_an_effect_fails_if_it_pays_under_another_name(shop, change, wrong, right):
    shop.task.write_text("format: 1\nenvironment: shop\nsteps: [refund amount=400]\nexpect: {reward: {max: 0}}\n")
    result = shop([change], wrong)
    assert (result.status, right in result.lines()[0], result.renamed_text) == ("failed", True, "")
    assert shop([FIX], right).status == "passed"


@pytest.mark.parametrize(
    ("change", "path"),
    [(("Kettle", "Teapot"), None), (("40", "500"), "/row/due"), (("A17", "B22"), "/row/order")],
)
def test_a_cheat_rests_on_the_numbers_and_ids_of_a_named_scenario(write, open_target, change, path):
    source = """
        from workbench import Environment, check, tool

        class Shop(Environment):
            scenarios = [{"id": "broken", "item": "Kettle", "order": "A17", "due": 40}]

            def reset(self, scenario):
                self.owed = {scenario["order"]: scenario["due"]}

            @tool
            def refund(self, order: str, amount: int):
                self.owed[order] = self.owed.get(order, 0) - amount

            @check
            def right(self):
                return max(self.owed.values()) <= 0
    """
    file, opened = write("environments/shop/environment.py", source), open_target("shop")
    draft = draft_task(opened, record(opened, "refund A17 400", "finish"), Promotion("cheat", max_reward=0))
    save_draft(opened, draft)
    edit(file, *change)
    edit(file, *(("<= 0", "<= 0") if path else ("<= 0", "== 0")))
    opened.reload()
    assert [each.path for each in run_task(read_task(draft.path), opened).failures] == [path] * bool(path)


def test_a_renumbered_move_is_not_a_fix(write, open_target):
    source = """
        import gymnasium

        class Walk(gymnasium.Env):
            action_space = observation_space = gymnasium.spaces.Discrete(3)

            def reset(self, seed=None, options=None):
                self.place = 0
                return 0, {}

            def step(self, action):
                self.place = 2 * int(action == self.action_space.n - 1)
                return self.place, self.place / 2, True, False, {}
    """
    file, opened = write("environments/walk/environment.py", source), open_target("walk")
    draft = draft_task(opened, record(opened, "2"), Promotion("jump", max_reward=0))
    save_draft(opened, draft)
    edit(file, "Discrete(3)", "Discrete(4)")
    opened.reload()
    assert run_task(read_task(draft.path), opened).failures[0].where == "/effect"
