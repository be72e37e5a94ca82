from datetime import timedelta

import pytest

from workbench import WorkbenchError, trigger
from workbench.model.times import format_duration, format_time, parse_duration, parse_time
from workbench.play.replay import replay

WORLD = """
    from workbench import Environment, Refusal, check, tool, trigger

    class Bakery(Environment):
        scenarios = [{"id": "town"}, {"id": "village", "artifact": "village.yaml"}]
        artifact = "town.json"
        clock_start = "2026-03-02T06:00:00"
        clock_per_turn = "10m"
        roles = {"clerk": ["sell", "read_*"], "baker": "*"}

        def reset(self):
            self.stock, self.events = self.episode.artifact, []

        def note(self, event):
            self.events.append(f"{self.episode.now:%H:%M} {event}")

        @tool
        def sell(self, count: int):
            if count > self.stock["loaves"]:
                raise Refusal("Too few.")
            self.stock["loaves"] -= count

        @tool
        def bake(self, time: str):
            self.stock["loaves"] += 6
            self.episode.advance(time)

        @tool
        def read_stock(self):
            return self.stock

        @trigger(every="2h")
        def sweep(self):
            self.note("swept")

        @trigger(after="3h")
        async def delivery(self):
            self.note("delivered")

        @trigger(at="2026-03-02T13:00:00+01:00")
        def closing(self):
            self.note("closed")
            self.episode.end()

        @trigger(on="sell")
        def first_sale(self, call):
            self.note(f"sold {call.args['count']}")

        @trigger(when=lambda self: self.stock["loaves"] < 2, repeat=True)
        def low(self):
            self.note("low")

        @check
        def loaves_left(self):
            return self.stock["loaves"]
"""


@pytest.fixture
def bakery(write, open_target):
    write("bakery/town.json", '{"loaves": 4}')
    write("bakery/village.yaml", "loaves: 9")

    def bakery(old="", new="", **args):
        return open_target(write("bakery/environment.py", WORLD.replace(old, new)), args=args)

    return bakery


def played(opened, *lines, scenario=None):
    with opened.begin(scenario) as episode:
        episode.keep(opened.store, "run").play(map(episode.parse, lines))
    return opened.store.load(episode.recording.session.id)


def events(recording):
    return recording.state_at(len(recording.steps) - 1)["events"]


@pytest.mark.slow
def test_a_jump_fires_each_time_trigger_in_order_at_its_own_moment_and_replays(bakery):
    opened = bakery()
    recording = played(opened, "read_stock", ":clock 4h30m")
    assert events(recording) == ["08:00 swept", "09:00 delivered", "10:00 swept"]
    rules = recording.rules_at(2)
    assert (recording.rules_at(1).time, rules.time) == ("2026-03-02T06:10:00Z", "2026-03-02T10:40:00Z")
    assert [(each.name, each.status, each.count, each.due) for each in rules.triggers[:2]] == [
        ("sweep", "pending", 2, "2026-03-02T12:00:00Z"),
        ("delivery", "fired", 1, None),
    ]
    assert rules.triggers[0].source.file == "environment.py"
    assert (recording.steps[2].observation, recording.steps[2].reward) == (None, None)
    result = replay(opened, recording)
    assert (result.verdict, result.state_differences) == ("same", ())


def test_a_trigger_that_ends_the_episode_stops_the_clock_and_is_graded(bakery):
    recording = played(bakery(), ":clock 2d")
    assert events(recording)[-2:] == ["12:00 swept", "12:00 closed"]
    assert recording.rules_at(1).time == "2026-03-02T12:00:00Z"
    assert (recording.session.outcome, recording.session.reward) == ("graded", 4)


def test_action_triggers_skip_refusals_and_state_triggers_fire_on_each_rise(bakery):
    recording = played(bakery(), "sell 9", "sell 3", "sell 1", ":role baker", "bake 5m", "sell 5")
    assert events(recording) == ["06:10 sold 3", "06:10 low", "06:45 low"]


def test_a_role_limits_the_tools_offered_and_called(bakery):
    opened = bakery()
    recording = played(opened, "bake 1h", ":role baker", "bake 1h", ":role bakre", ":clock -1h", ":clock 99999999d")
    offered = [[tool.name for tool in recording.tools_at(index)] for index in (0, 2)]
    assert offered == [["sell", "read_stock"], ["sell", "bake", "read_stock"]]
    assert recording.steps[1].observation == {"error": "The role 'clerk' may not use bake."}
    assert [step.error and step.error.kind for step in recording.steps[1:]] == ["refusal", None, None, *["invalid"] * 3]
    assert "Did you mean 'baker'?" in recording.steps[4].error.message
    assert recording.rules_at(6).time == "2026-03-02T07:20:00Z"


def test_a_bad_duration_in_the_authors_code_is_a_crash_at_their_line(bakery):
    error = played(bakery(), ":role baker", "bake soon").steps[-1].error
    assert (error.kind, error.source.function) == ("crash", "bake")


@pytest.mark.slow
def test_triggers_that_never_rest_are_a_crash(bakery):
    error = played(bakery('every="2h"', "every=0.001"), ":clock 1h").steps[-1].error
    assert error.kind == "crash" and "10,000 times" in error.message


def test_a_reset_restores_the_artifact_clock_role_and_triggers(bakery):
    with bakery().begin() as first:
        first.play(map(first.parse, ["sell 3", ":role baker", ":clock 3h"]))
        with first.reset("town", 0) as second:
            for read in (lambda each: each.state_at(0), lambda each: each.rules_at(0), lambda each: each.tools_at(0)):
                assert read(second.recording) == read(first.recording)


@pytest.mark.slow
def test_artifacts_swap_by_scenario_and_argument_and_count_in_the_fingerprint(bakery, write):
    write("data/city.json", '{"loaves": 50}')
    own, city = bakery(), bakery(artifact="data/city.json")
    assert played(own, "finish", scenario="village").session.reward == 9
    assert played(city, "finish", scenario="village").session.reward == 50
    before = city.description.fingerprint
    write("data/city.json", '{"loaves": 51}')
    assert city.reload()
    swapped = bakery(artifact="village.yaml").description.fingerprint
    assert len({own.description.fingerprint, before, city.description.fingerprint, swapped}) == 4


def test_a_folder_artifact_is_copied_for_each_episode(write, open_target):
    original = write("site/pages/index.txt", "old")
    source = """
        from workbench import Environment, tool

        class Site(Environment):
            artifact = "pages"

            @tool
            def edit(self):
                page = self.episode.artifact / "index.txt"
                page.write_text(page.read_text() + "er")
                return page.read_text()
    """
    opened = open_target(write("site/environment.py", source))
    assert [played(opened, "edit").steps[1].observation for _ in range(2)] == ["older", "older"]
    assert original.read_text() == "old"


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('["sell",', '["sel",', "Did you mean 'sell'?"),
        ('on="sell"', 'on="sale"', "'sale', which is no tool"),
        ('clock_start = "2026-03-02T06:00:00"', "", "needs a clock"),
        ('"town.json"', '"twon.json"', "Did you mean 'town.json'?"),
        ('after="3h"', 'after="soon"', "'soon' is not a duration"),
    ],
)
def test_a_mistaken_declaration_is_named_at_load(bakery, old, new, words):
    with pytest.raises(WorkbenchError) as raised:
        bakery(old, new).load()
    assert words in str(raised.value)


@pytest.mark.parametrize("given", [{}, {"at": "2026-01-01", "on": "x"}, {"after": 1, "repeat": True}, {"every": 0}])
def test_a_trigger_needs_one_sound_condition(given):
    with pytest.raises((TypeError, ValueError)):
        trigger(**given)


@pytest.mark.parametrize(
    ("written", "seconds", "shown"),
    [("1d 12h", 129600, "1d12h"), ("1.5h", 5400, "1h30m"), (90, 90, "1m30s"), ("0", 0, "0s"), ("1w", 604800, "7d")],
)
def test_durations(written, seconds, shown):
    assert parse_duration(written) == timedelta(seconds=seconds)
    assert format_duration(parse_duration(written)) == shown


@pytest.mark.parametrize("written", ["", "2 hours", "-1h", -1, True, "nan", "inf", None, "9" * 30 + "d"])
def test_what_is_no_duration(written):
    with pytest.raises(WorkbenchError, match="not a duration"):
        parse_duration(written)


def test_a_time_without_a_zone_is_in_utc():
    assert format_time(parse_time("2026-03-02")) == "2026-03-02T00:00:00Z"
