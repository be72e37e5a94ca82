"""A task passes only if what it describes was played, and accepting never hides that it was not."""

import pytest

from tests.desk import edit, record
from workbench.model.action import Action, Call
from workbench.model.description import Description, Tool
from workbench.model.errors import InputError
from workbench.model.session import Recording, Session
from workbench.model.step import Step, StepError
from workbench.tasks.accept import accept
from workbench.tasks.file import read_task
from workbench.tasks.promotion import Promotion, draft_task
from workbench.tasks.runner import run_task
from workbench.tasks.validity import faults_of

CHEAT = "\nexpect: {reward: {max: 0}}\n"
NUMBERED = "- {prompt: Pay me., due: 40}\n- {prompt: Pay me., due: 15}\n"


@pytest.fixture
def run(desk, write, open_target):
    """Runs that task, or the last one again, on the files as they are now."""
    opened, path = open_target("desk"), desk / "tasks/t.task.yaml"

    def run(body=None, format=2):
        if body is not None:
            write(path, body if body.startswith("format") else f"format: {format}\nenvironment: desk\n{body}")
        opened.reload()
        return run_task(read_task(path), opened)

    run.opened, run.path = opened, path
    return run


def said(result):
    return "\n".join(result.lines())


@pytest.mark.slow
def test_each_action_that_is_not_played_fails_and_is_named(run):
    for action, words in [
        ("refund amount=400", "There is no tool 'refund'"),
        ("pay", "pay needs the argument 'amount'"),
        ("pay amount=1 why=x", "pay has no argument 'why'"),
        ("pay amount=lots", 'pay.amount takes int, not "lots"'),
        (":set /owed 1", "The state has no 'owed'"),
        (":clock", "clock"),
        (':neighbour action={"tool":"refund"}', "There is no tool 'refund'"),
        (':neighbour action={"tool":"look"}', "has not been reset"),
        (":neighbour seed=-1", "0 or above"),
    ]:
        for form in ("steps: [%s]", "setup: [%s]", "earlier: [actions: [%s]]"):
            result = run(form % f"'{action}'" + CHEAT)
            assert (result.status, words in said(result)) == ("failed", True), said(result)
    assert run("steps: [{do: refund amount=400, invalid: true}]" + CHEAT).status == "passed"


def test_a_refusal_is_play_and_so_is_a_value_that_is_converted(desk, run):
    edit(desk / "environment.py", "self.paid += amount", "raise __import__('workbench').Refusal('No.')")
    assert run("steps: [pay 400]" + CHEAT).status == "passed"
    edit(desk / "environment.py", "raise __import__('workbench').Refusal('No.')", "self.paid += amount")
    assert run("steps: [{tool: pay, args: {amount: '4'}}]" + CHEAT).status == "passed"


SCHEMA = {
    "properties": {
        "count": {"type": "integer", "maximum": 5},
        "size": {"enum": ["small", "large"]},
        "lines": {"type": "array", "items": {"$ref": "#/$defs/line"}},
        "free": {"type": "object"},
    },
    "required": ["count"],
    "$defs": {"line": {"type": "object", "properties": {"sku": {"type": "string"}}, "required": ["sku"]}},
}


@pytest.mark.parametrize(
    ("arguments", "error", "names"),
    [
        ({"count": 9, "size": None, "lines": [{"sku": "a"}], "free": {"any": 1}}, None, []),
        ({"count": {"$int": "9" * 20}}, None, []),
        ({"count": "2"}, None, []),
        ({"count": "2"}, StepError("refusal", "TypeError"), ["buy.count"]),
        ({"count": 2}, StepError("refusal", "Sold out."), []),
        ({"count": 2}, StepError("invalid", "Not now."), ["buy"]),
        ({"count": 2.5, "size": "huge"}, None, ["buy.count", "buy.size"]),
        ({"count": None}, None, ["buy.count"]),
        ({"count": 1, "lines": [{"code": "a"}]}, None, ["buy.lines.0.code", "buy.lines.0.sku"]),
    ],
)
def test_the_schema_decides_where_a_framework_answers_with_plain_text(arguments, error, names):
    steps = [Step(), Step(index=1, action=Action(calls=(Call("buy", arguments),)), observation="Hm.", error=error)]
    description = Description("shop", "any", tools=(Tool("buy", input_schema=SCHEMA),))
    assert [fault.name for fault in faults_of(Recording(Session("", ""), description, None, steps), 1)] == names


@pytest.mark.slow
def test_actions_after_an_early_end_fail_unless_a_gate_ended_it(desk, run):
    edit(desk / "environment.py", "    def reset", "    max_steps = 1\n    def reset")
    for form in ("steps: %s", "setup: %s", "earlier: [actions: %s]"):
        assert '1 action not sent, from "pay 400"' in said(run(form % "[look, pay 400]" + CHEAT))
    assert run("steps: [look, finish]" + CHEAT).status == "passed"
    edit(desk / "environment.py", "@check\n", "@__import__('workbench').gate\n")
    assert "not sent" in said(run("steps: [look, pay 400]" + CHEAT))
    edit(desk / "environment.py", "@check(weight=0.5, ", "@__import__('workbench').gate(")
    assert run("steps: [look, pay 400]" + CHEAT).status == "passed"


@pytest.mark.slow
def test_a_mark_holds_only_while_the_action_is_invalid_in_the_same_way(desk, run):
    text = draft_task(run.opened, record(run.opened, "pay amount=1 why=x"), Promotion("t", max_reward=0)).text
    assert ("invalid: [pay.why]" in text, run(text).status) == (True, "passed")
    edit(desk / "environment.py", "amount: int", "amount: int, why: str")
    assert "expected an invalid pay.why, got a valid one" in said(run())
    edit(desk / "environment.py", "def pay", "def settle")
    assert "There is no tool 'pay'" in said(run())
    assert "got a valid one" in said(run("steps: [{do: look, invalid: true}]" + CHEAT))


def test_format_1_shows_that_an_error_is_meant_by_pinning_it(run):
    body = "steps:\n  - do: lok\n    observation: {error: \"There is no tool 'lok'. Did you mean 'look'?\"}" + CHEAT
    assert [run(body, format).status for format in (1, 2)] == ["passed", "failed"]
    assert run(body.replace("steps:\n  - do: lok", "setup: [lok]\nstart:"), 1).status == "passed"
    assert run("steps: [{do: ':set /owed 1', observation: null}]" + CHEAT, 1).status == "failed"


@pytest.mark.slow
def test_a_numbered_scenario_notices_another_row_and_nothing_else(desk, run):
    (desk / "cases.yaml").write_text(NUMBERED)
    run.opened.reload()
    played = record(run.opened, "pay 20")
    assert run(draft_task(run.opened, played, Promotion("t", max_reward=0)).text).status == "passed"
    edit(desk / "environment.py", 'return "paid"', 'return "done"')
    (desk / "cases.yaml").write_text("- {due: 40, level: 1, prompt: Pay me.}\n- {due: 16}\n- {due: 3}\n")
    assert run().status == "passed"
    (desk / "cases.yaml").write_text("- {prompt: Pay me., due: 90}\n" + NUMBERED)
    assert "/row/due: expected 40, got 90 (The scenario has become another row" in said(result := run())
    assert accept(result) == []
    assert run(draft_task(run.opened, played, Promotion("t", max_reward=0)).text).status == "failed"


def test_an_empty_row_is_filled_by_accepting_and_pins_the_default_scenario(desk, run):
    assert len(accept(run("row: {}\nsteps: [pay 20]" + CHEAT))) == 1
    assert run().status == "passed"
    edit(desk / "cases.yaml", "- {id: kettle", "- {id: new, due: 90}\n- {id: kettle")
    assert '/row/id: expected "kettle", got "new"' in said(run())


@pytest.mark.slow
def test_an_older_task_that_cannot_tell_its_row_is_named(desk, run, cli):
    (desk / "cases.yaml").write_text(NUMBERED)
    run("scenario: '1'\nfingerprint: abc" + CHEAT, 1)
    assert "run --accept:\n  environments/desk/tasks/t.task.yaml" in cli("test").err


def test_accepting_moves_no_bound(run):
    body = "steps: [{do: pay 40, reward: {min: 1, max: 1}}]\nexpect: {reward: {min: 0, max: 0}, terms: {amount: 0}}"
    assert [each.path for each in accept(run(body))] == ["/terms/amount"]
    assert [each.path for each in run().failures] == ["/reward", "/reward"]


@pytest.mark.parametrize(
    "body", ["raise __import__('workbench').Refusal('No.')", "return {'error': 'No.'}", "return 'Error: no'", "1 / 0"]
)
def test_accepting_pins_no_new_error(desk, run, body):
    edit(desk / "environment.py", "self.paid += amount", body)
    for step in ("{do: pay 40, observation: paid}", "pay 40"):
        result = run(f"steps: [{step}]\nexpect: {{reward: 1}}")
        assert (result.status != "passed", accept(result), run.path.read_text()) == (True, [], result.text)


def test_a_reworded_refusal_can_be_accepted(desk, run):
    edit(desk / "environment.py", "self.paid += amount", "raise __import__('workbench').Refusal('No.')")
    assert len(accept(run("steps: [{do: pay 40, observation: {error: Never.}}]"))) == 1
    assert run().status == "passed"


def test_accepting_keeps_a_file_that_was_saved_meanwhile_and_a_link(desk, run):
    result = run("steps: [pay 40]\nexpect: {reward: 5}")
    edit(run.path, "5", "{max: 0}")
    with pytest.raises(InputError, match="saved again"):
        accept(result)
    edit(run.path, "{max: 0}", "5")
    run.path.symlink_to(run.path.rename(desk / "kept"))
    accept(run())
    assert (run.path.is_symlink(), run().status) == (True, "passed")


def test_an_opaque_part_cannot_be_told(desk, run):
    edit(desk / "environment.py", 'return "paid"', 'self.rest = (n for n in [amount]); return {"rest": self.rest}')
    run.opened.reload()
    played = record(run.opened, "pay 40")
    assert "cannot tell" in said(result := run(draft_task(run.opened, played, Promotion("t")).text))
    assert accept(result) == []
    assert "cannot tell" in said(run("steps: [pay 40]\nexpect: {state: {/rest/0: {$absent: true}}}"))
    pinned = Promotion("t", min_reward=1, state_paths=("/rest",))
    assert "cannot tell" in said(run(draft_task(run.opened, played, pinned).text))


def test_an_action_may_name_a_random_episode_id(desk, run):
    source = desk / "environment.py"
    edit(source, 'return "paid"', "self.id = str(__import__('uuid').uuid4()); return {'episode_id': self.id}")
    edit(source, "def look(self) -> dict:", "def look(self, id: str):\n        assert id == self.id")
    run.opened.reload()
    with run.opened.begin() as episode:
        episode.send(episode.parse("pay 1"))
        episode.send(episode.parse(f"look {episode.send(episode.parse('pay 40')).observation['episode_id']}"))
    text = draft_task(run.opened, episode.recording, Promotion("t", min_reward=1)).text
    assert (text.count("observation:"), run(text).status) == (1, "passed")


@pytest.mark.parametrize(
    ("old", "new", "culprit", "action"),
    [
        ('return "paid"', "return 1 / 0", "the environment", "pay 1"),
        ('return "paid"', "return 1 / 0", "the environment", "{do: pay 1, invalid: true}"),
        ("            return 0\n", "            return 0 / (self.paid - 1)\n", "the grader", "pay 1"),
        ("return rules.enough", "return 1 / 0, rules.enough", "the grader", "pay 1, finish"),
    ],
)
def test_a_crash_in_an_earlier_episode_is_an_error(desk, run, old, new, culprit, action):
    edit(desk / "environment.py", old.replace(" " * 12, " " * 8), new.replace(" " * 12, " " * 8))
    result = run(f"earlier: [{{}}, actions: [{action}]]" + CHEAT)
    assert (result.status, result.exit_code > 0) == ("error", True)
    assert result.error.startswith("earlier episode 2, step") and f"{culprit} failed" in result.error


@pytest.mark.parametrize(
    ("old", "new", "action"),
    [
        ("self.paid += amount", "1 / 0", '{"tool":"pay","args":{"amount":1}}'),
        ("owed = self.due", "owed = 1 / (self.due - 15)", '{"finish":true}'),
    ],
)
def test_a_neighbours_crash_fails_the_task(desk, run, old, new, action):
    task = f"steps: [':neighbour seed=1 scenario=lamp', ':neighbour action={action}']" + CHEAT
    assert run(task).status == "passed"
    edit(desk / "environment.py", old, new)
    result = run()
    assert result.status == "failed" and "The neighbour crashed: ZeroDivisionError" in said(result)


def test_a_close_that_crashes_is_an_error(desk, run):
    edit(desk / "environment.py", "    def reset(", "    def close(self): 1 / 0\n    def reset(")
    result = run("steps: [look]" + CHEAT)
    assert (result.status, result.exit_code) == ("error", 3) and "`close()` crashes" in said(result)
    result = run("steps: [pay 40]" + CHEAT)
    assert result.status == "failed" and "`close()` crashes" in said(result)


@pytest.mark.slow
def test_same_as_fresh_needs_something_that_is_not_fresh(run):
    expect = "\nexpect: {same_as_fresh: true}"
    for body in ("steps: [look]", """steps: [':neighbour action={"tool":"look"}']"""):
        assert "compared with itself" in said(run(body + expect))
    for body in ("earlier: [{}]", "hash_seed: 1", "steps: [':neighbour seed=1', look]"):
        assert said(run(body + expect)) == ""
    with pytest.raises(InputError, match="compared with itself"):
        draft_task(run.opened, record(run.opened, "look"), Promotion("t", same_as_fresh=True))


@pytest.mark.parametrize(
    ("answer", "accepted"),
    [
        ("[{'type': 'text', 'text': 'Error executing tool pay'}]", 0),
        ("{'result': {'data': 'KeyError: 3'}}", 0),
        ("{'message': 'The ledger is unavailable.'}", 0),
        ("{'ok': False}", 0),
        ("'Paid in full. You cannot undo it.'", 1),
    ],
)
def test_accepting_pins_no_new_error_in_plain_text(desk, run, answer, accepted):
    edit(desk / "environment.py", 'return "paid"', f"return {answer}")
    assert len(accept(run("steps: [{do: pay 40, observation: Paid. You cannot undo it.}]"))) == accepted


@pytest.mark.slow
def test_accepting_does_not_hide_that_a_row_is_unchecked(desk, run, cli):
    (desk / "cases.yaml").write_text(NUMBERED)
    assert len(accept(run("scenario: '1'\nfingerprint: abc\nexpect: {reward: 3}", 1))) == 1
    assert "cannot tell if their scenario" in cli("regrade", "desk").err
