import random

import pytest

from tests.desk import edit, record
from tests.ways import usually
from workbench.model.action_text import parse_action
from workbench.model.values import dumps
from workbench.play import scratch
from workbench.play.generation import ActionMaker
from workbench.play.replay import rewind


def lines_of(function):
    return {line.text.strip(): (line.ran, line.values) for line in function.lines}


def test_a_trace_marks_the_lines_that_ran_with_their_values(desk, open_target):
    opened = open_target("desk")
    explanation = scratch.explain(opened, record(opened, "pay 400", "finish"), 2, "amount")
    check, helper = explanation.functions
    assert (explanation.term.score, explanation.difference, check.returned) == (1.0, None, '[true, "paid 400"]')
    assert lines_of(check)["owed = self.due"] == (True, ("owed = 40",))
    assert lines_of(check)["if not self.paid:"] == (True, ("self.paid → 400",))
    assert lines_of(check)['return 0, "nothing paid"'] == (False, ())
    assert (helper.source.file, helper.returned) == ("rules.py", "True")
    assert lines_of(helper)["return paid >= owed"][1][0] == "400 >= 40 → True"


def test_a_trace_evaluates_nothing_twice_and_shows_a_crash(desk, open_target):
    edit(
        desk / "rules.py", "return paid >= owed", "queue = [1, 2]\n    if 0 < queue.pop() < 9:\n        return queue[1]"
    )
    opened = open_target("desk")
    helper = scratch.explain(opened, record(opened, "pay 1", "finish"), 2, "amount").functions[1]
    assert lines_of(helper)["if 0 < queue.pop() < 9:"][1] == ("0 < 2 < 9 → True",)
    assert (helper.returned, helper.raised) == (None, "IndexError: list index out of range")


def test_an_async_check_is_traced_across_its_awaits(desk, open_target):
    edit(
        desk / "environment.py",
        "def amount(self):",
        "async def amount(self):\n        await __import__('asyncio').sleep(0)",
    )
    opened = open_target("desk")
    check = scratch.explain(opened, record(opened, "finish"), 1, "amount").functions[0]
    assert (check.series.count, check.returned, check.raised) == (1, '[0, "nothing paid"]', None)


@pytest.mark.slow
def test_a_trace_of_another_run_says_so(desk, open_target):
    recording = record(open_target("desk"), "pay 400", "finish")
    edit(desk / "rules.py", ">=", "==")
    edit(desk / "environment.py", "import rules", "import rules\n\n\n")
    explanation = scratch.explain(open_target("desk"), recording, 2, "amount")
    assert (str(explanation.difference), explanation.functions[0].source.function) == (
        "step 2: /reward 1.0 → 0.0",
        "amount",
    )


def test_an_inline_reward_traces_the_installed_step(open_target):
    opened = open_target("gym:CartPole-v1")
    step = scratch.explain(opened, record(opened, "step 1"), 1, "reward").functions[0]
    assert step.source.function == "step"
    assert any("reward = 1.0" in line.values for line in step.lines)
    assert any("1 == 1 → True" in line.values for line in step.lines)


def test_pdb_stops_in_the_term(desk, open_target):
    opened, seen, typed = open_target("desk"), [], iter(["n", "n", "p owed, self.paid", "q"])
    scratch.debug(opened, record(opened, "pay 7", "finish"), 2, "amount", lambda text: seen.append(text) or next(typed))
    assert "amount()" in seen[0]
    assert seen[-1] == "(40, 7)\n(Pdb) "


def test_previews_and_the_console_see_the_chosen_step(desk, open_target):
    opened = open_target("desk")
    recording = record(opened, "pay 10", "pay 30")
    assert [scratch.preview_score(opened, recording, index).reward for index in range(3)] == [0.0, 0.0, 1.0]
    console = scratch.Console(opened, recording, 1)
    assert console.evaluate("half = due / 2; print('hi')").output == "hi\n"
    assert console.evaluate("[paid + half for _ in 'a'], rules.enough(1, 1)").value == "([30.0], True)"
    assert console.evaluate("nope").error.startswith("NameError: name 'nope' is not defined")
    console.close()


def essentials(recording):
    steps = [{**step.to_json(), "duration": 0} for step in recording.steps]
    return dumps([steps, recording.state_at(len(steps) - 1), recording.session.reward])


@pytest.mark.slow
@pytest.mark.parametrize("seed", usually(0, 1, also=[2, 3]))
@pytest.mark.parametrize("target", ["support-desk", "sql-repair", "gym:FrozenLake-v1", "gym:Blackjack-v1"])
def test_rewinding_and_looking_never_change_a_result(open_target, target, seed):
    opened, rng, maker = open_target(target), random.Random(seed), ActionMaker(seed)
    scenario = rng.choice([each.id for each in opened.scenarios()] or [None])
    with opened.begin(scenario, seed) as straight:
        while not straight.ended and len(straight.recording.steps) < 8:
            straight.send(maker.next(straight.recording))
        straight.finish()

    episode = opened.begin(scenario, seed)
    for index, action in enumerate(straight.recording.actions):
        recording, earlier = episode.recording, rng.randint(0, index)
        scratch.preview_score(opened, recording, earlier)
        console = scratch.Console(opened, recording, earlier)
        assert console.evaluate("vars(self).clear()").error is None
        console.close()
        for term in recording.steps[earlier].terms[:1]:
            assert scratch.explain(opened, recording, earlier, term.name).term == term
        if rng.random() < 0.5:
            rewound = rewind(opened, recording, earlier)
            assert (rewound.comparison.verdict, rewound.comparison.state_differences) == ("same", ())
            rewound.continue_with(recording.actions[earlier:])
            episode.close()
            episode = rewound.episode
        episode.send(action)
    episode.close()
    assert essentials(episode.recording) == essentials(straight.recording)


EDITABLE = """
    import dataclasses, enum, sqlite3, numpy
    from workbench import Environment

    Mood = enum.Enum("Mood", "CALM CROSS")
    LIMIT = 3

    @dataclasses.dataclass(frozen=True)
    class Door:
        open: bool

    class Room(Environment):
        shared = 1
        def reset(self, scenario):
            self.door, self.mood, self.place, self.items = Door(False), Mood.CALM, (1, 2), {5: ["a"]}
            self.grid, self.db = numpy.zeros((2, 2), int), sqlite3.connect("r.db")
            self.db.executescript("CREATE TABLE t (v); INSERT INTO t VALUES (1)")
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "changed"),
    [
        (":set /door/open true", ("/door/open", True)),
        (":set /mood CROSS", ("/mood", {"$value": "Mood.CROSS", "$type": "Mood"})),
        (":set /place/1 9", ("/place/1", 9)),
        (":set /items/5/- b", ("/items/5/1", "b")),
        (":unset /items/5/0", ("/items/5/0", None)),
        (":set /grid/$array/1/0 4", ("/grid/$array/1/0", 4)),
        (":set /db/t/1/v x", ("/db/t/1/v", "x")),
        (":set /@files/a.txt hello", ("/@files/a.txt", "hello")),
        (":set /@globals/room/LIMIT 4", ("/@globals/room/LIMIT", 4)),
        (":set /@class/Room/shared 2", ("/@class/Room/shared", 2)),
        (":set /dor/open true", "Did you mean 'door'?"),
        (":set /@files/../x y", "inside the instance's own folder"),
        (":sett path=/a value=1", "Did you mean 'set'?"),
    ],
)
def test_what_if_edits(write, open_target, line, changed):
    with open_target(write("room.py", EDITABLE)).begin() as episode:
        step = episode.send(parse_action(line, (), episode.recording.description.operations))
    if isinstance(changed, str):
        assert (step.changes, step.error.kind, changed in step.error.message) == ((), "invalid", True)
    else:
        assert [(change.path, change.after) for change in step.changes] == [changed]
