"""One entry under [renamed] plays stored sessions and tasks again, and never hides a cheat."""

import pytest

from tests.desk import edit, record
from workbench.documents.config import read_config
from workbench.model.action import Action, Call
from workbench.model.description import Tool
from workbench.model.errors import InputError
from workbench.play import scratch
from workbench.play.player import Player
from workbench.play.renames import Renames, Use, proposed_entries
from workbench.play.replay import replay
from workbench.tasks.accept import accept
from workbench.tasks.file import read_task
from workbench.tasks.opening import player_for_task
from workbench.tasks.promotion import Promotion, draft_task
from workbench.tasks.runner import run_task

BOTH = 'pay = "give"\n"pay.amount" = "cents"'
CHEAT = "\nexpect: {reward: {max: 0}}\n"


def rename(desk, tool="give", argument="cents"):
    edit(desk / "environment.py", "def pay(self, amount: int)", f"def {tool}(self, {argument}: int)")
    edit(desk / "environment.py", "self.paid += amount", f"self.paid += {argument}")


def declare(desk, entries):
    (desk / "environment.toml").write_text(f'format = 1\ntarget = "environment.py"\n[renamed]\n{entries}\n')


def tool(name, *arguments, about=""):
    return Tool(name, about, {"properties": {each: {} for each in arguments}, "required": list(arguments)})


@pytest.fixture
def opened(desk, open_target):
    return open_target("desk")


@pytest.fixture
def run(desk, write, opened):
    def run(body=None):
        if body is not None:
            write(run.path, f"format: 2\nenvironment: desk\n{body}")
        opened.reload()
        return run_task(read_task(run.path), opened)

    run.path = desk / "tasks/t.task.yaml"
    return run


@pytest.mark.slow
@pytest.mark.parametrize(
    ("written", "accepted"),
    [
        ("steps: [pay 400]", "steps: [give 400]"),
        ("setup: [pay amount=400] # kept", "setup: [give cents=400] # kept"),
        ("steps: [{do: give amount=400}]", "do: give cents=400"),
        ("steps: [{tool: pay, args: {amount: 400}}]", "steps: [{tool: give, args: {cents: 400}}]"),
        ("""steps: [{tool: pay, raw: '{"amount": 400}'}]""", '{"cents": 400}'),
        ("earlier: [actions: [pay 1]]\nsteps: [pay 400]", "actions: [give 1]"),
        ("steps: [{do: pay amount=x, invalid: [pay.amount]}, pay 400]", "{do: give cents=x, invalid: [give.cents]}"),
        ("""steps: [':neighbour seed=1', ':neighbour action={"tool":"pay","args":{"amount":1}}', pay 400]""", "cents"),
    ],
)
def test_a_cheat_stays_red_until_it_is_fixed_and_accepting_writes_the_names(desk, run, written, accepted):
    rename(desk)
    declare(desk, BOTH)
    result = run(written + CHEAT)
    assert [(each.path, each.actual) for each in result.failures] == [("/reward", "1.00")], result.lines()
    accept(result)
    text = run.path.read_text()
    assert accepted in text and "pay" not in text and "{max: 0}" in text
    declare(desk, "")
    assert [each.path for each in run().failures] == ["/reward"]
    edit(desk / "rules.py", ">=", "==")
    assert run().status == "passed"


@pytest.mark.parametrize(
    ("step", "entries"),
    [("pay 40", ['pay = "give"']), ("pay amount=40", ['pay = "give"', '"pay.amount" = "cents"'])],
)
def test_the_failure_of_a_task_proposes_entries_that_work(desk, run, step, entries):
    rename(desk)
    result = run(f"steps: [{step}]\nexpect: {{reward: 1}}")
    assert "[renamed] in environments/desk/environment.toml" in "\n".join(result.lines())
    assert [line.strip() for line in result.advice[1:]] == entries
    declare(desk, "\n".join(result.advice[1:]))
    assert run().status == "passed"


@pytest.mark.slow
def test_a_session_proposes_its_entries_and_then_plays_again(desk, opened):
    played = record(opened, "look", "pay 40", "finish")
    rename(desk)
    opened.reload()
    assert [line.strip() for line in replay(opened, played).advice[1:]] == BOTH.split("\n")
    declare(desk, 'pay = "give"')
    opened.reload()
    (left,) = replay(opened, played).advice[1:]
    declare(desk, f'pay = "give"\n{left}')
    opened.reload()
    result = replay(opened, played)
    assert (result.verdict, result.reward, result.advice) == ("same", 1.0, ())
    assert "do: give cents=40" in draft_task(opened, played, Promotion("t")).text
    assert opened.store.load(played.session.id).actions[1].label == "pay"


@pytest.mark.slow
def test_a_call_that_was_wrong_when_recorded_stays_wrong(desk, opened):
    rename(desk)
    played = record(opened, "pay amount=40", "finish")
    declare(desk, BOTH)
    edit(desk / "rules.py", ">=", "==")
    opened.reload()
    assert replay(opened, played).verdict == "same"


def test_the_live_episode_returns_once_the_entry_is_saved(desk, opened):
    player = Player.for_target(opened)
    player.start()
    player.send(Action.call("pay", {"amount": 40}))
    player.send(Action(finish=True))
    rename(desk)
    assert player.reload().comparison.verdict == "diverged"
    declare(desk, BOTH)
    assert (player.reload().comparison.verdict, player.shown.session.reward) == ("same", 1.0)
    assert not player.reload().changed
    player.close()


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        ('pay = "look"', "both exist today"),
        ('pay = "look"\nlook = "pay"', "both exist today"),
        ('"pay.sum" = "total"', "which pay lacks"),
    ],
)
def test_a_doubtful_entry_is_an_error_and_is_never_written(desk, run, entries, words):
    declare(desk, entries)
    result = run(f"steps: [pay {'sum' if 'sum' in entries else 'amount'}=400]{CHEAT}")
    assert (result.status, words in result.error, result.renamed_text) == ("error", True, "")


def test_an_entry_for_the_wrong_tool_fails_and_is_not_written(desk, run):
    rename(desk)
    declare(desk, 'pay = "look"')
    result = run("steps: [pay amount=400]" + CHEAT)
    assert (result.status, result.renamed_text) == ("failed", "")


def test_text_that_looks_like_an_argument_is_left_alone(desk, run):
    edit(desk / "environment.py", "def look(self)", "def see(self, note: str, more: int = 0)")
    declare(desk, 'look = "see"\n"look.text" = "note"\n"look.extra" = "more"')
    accept(run("""steps:\n  - look text='a text=b' extra=1\n  - look "a extra=2"\n""" + CHEAT))
    assert [each.do for each in read_task(run.path).file.steps] == ["see note='a text=b' more=1", 'see "a extra=2"']


@pytest.mark.parametrize(
    ("table", "today", "then", "name", "expected"),
    [
        ("a>b b>c", "c", "", "a", "c"),
        ("a>b b>c", "c", "b", "b", "c"),
        ("a>b", "a", "", "a", "a"),  # The entry is ahead of the code.
        ("a>b b>a", "a", "", "b", "a"),  # It was renamed back.
        ("a>b b>a", "a", "", "a", "a"),
        ("a>b", "ab", "a", "a", "b"),  # The old name exists again.
        ("a>b", "ab", "ab", "a", "a"),
        ("a>b", "ab", "", "a", None),
        ("a>b b>a", "ab", "ab", "a", None),
        ("a>b b>c", "bc", "ab", "a", None),
    ],
)
def test_chains_swaps_and_reused_names(table, today, then, name, expected):
    entries = dict(each.split(">") for each in table.split())
    tools = Renames(entries, map(tool, today), map(tool, then))
    arguments = Renames({f"t.{k}": v for k, v in entries.items()}, [tool("t", *today)], [tool("t", *then)])
    for follow in (lambda: tools.tool(name), lambda: arguments.arguments("t", [name])[name]):
        if expected:
            assert follow() == expected
        else:
            with pytest.raises(InputError, match="both exist today"):
                follow()


def test_two_arguments_never_become_one():
    with pytest.raises(InputError, match="twice"):
        Renames({"t.a": "b"}, [tool("t", "b")]).action(Action(calls=(Call("t", {"a": 1, "b": 2}),)))


def test_a_proposal_does_not_hide_that_several_tools_fit():
    today = [tool("note", "x"), tool("repay", "x", about="Pays."), tool("wide", "x", "y")]
    assert proposed_entries([Use("pay", ("x",))], today) == ['pay = "repay"  # or note']
    assert proposed_entries([Use("pay", ("x",))], today, [tool("pay", "x", about="Pays.")]) == ['pay = "repay"']
    assert proposed_entries([Use("pay", ())], today) == []


def test_the_table_as_people_type_it(desk):
    declare(desk, 'pay.amount = "cents"')
    assert read_config(desk).renamed == {"pay.amount": "cents"}
    for entries, words in [
        ('pay = "give"\npay.amount = "cents"', "key with a dot in quotes"),
        ("pay = 3", "line 4: 'pay' in"),
        ('pay = ""', "needs one new name"),
        ("pay = give", "Put text in quotes"),
    ]:
        declare(desk, entries)
        with pytest.raises(InputError, match=words):
            read_config(desk)


@pytest.mark.slow
def test_the_commands_propose_play_and_accept(desk, opened, write, cli):
    record(opened, "pay 40", "finish")
    task = write(desk / "tasks/t.task.yaml", "format: 2\nenvironment: desk\nsteps: [pay 40]\nexpect: {reward: 1}\n")
    rename(desk)
    assert 'pay = "give"' in cli("test").out and '"pay.amount" = "cents"' in cli("regrade", "desk").out
    declare(desk, BOTH)
    assert cli("regrade", "desk").code == 0 and "pay 40" in task.read_text()
    assert cli("test", "--accept").code == 0 and "give 40" in task.read_text()


@pytest.mark.slow
def test_an_opened_task_and_a_trace_use_the_new_names(desk, opened, write, workspace):
    played = record(opened, "pay 40", "finish")
    path = write(desk / "tasks/t.task.yaml", "format: 2\nenvironment: desk\nsteps: [pay 40]\nexpect: {reward: 1}\n")
    rename(desk)
    declare(desk, BOTH)
    opened.reload()
    with scratch._just_before(opened, played, 1) as (_, action):
        assert action == Action.call("give", {"cents": 40})
    player = player_for_task(path, workspace)
    player.start()
    player.close()
    assert player.shown.session.reward == 1
