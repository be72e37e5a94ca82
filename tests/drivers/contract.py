"""What every Driver promises. A framework passes by subclassing DriverContract with a World of its own.

Where a framework's own rules differ, as when its trainer shows a tool's exception to the agent, the subclass overrides
that test and asserts the framework's rule.
"""

import contextlib
import json
import os
import re
import signal
import threading

import jsonschema
import pytest

from tests.drivers import worlds
from tests.waiting import is_running, until
from workbench.model.action import FINISH, Action, Call
from workbench.model.cancellation import cancellable
from workbench.model.diff import patch
from workbench.model.errors import InputError
from workbench.model.step import Step
from workbench.model.target import Options
from workbench.model.values import dumps
from workbench.play import scratch
from workbench.play.open_target import OpenTarget
from workbench.play.replay import replay
from workbench.targets.workspace import Workspace


def evaluated(driver, code):
    return eval(driver.evaluate(f"(lambda os: {code})(__import__('os'))").value)


def folder_of(driver):
    return "/".join(evaluated(driver, "os.getcwd().split('/')"))


class DriverContract:
    world: worlds.World

    @pytest.fixture(scope="class")
    @classmethod
    def opener(cls, tmp_path_factory):
        """Opens the world anew, with those options."""
        folder = tmp_path_factory.mktemp("contract")
        with pytest.MonkeyPatch.context() as variables, cls.world.installed(folder) as (target, options):
            variables.setenv("WORKBENCH_FORK", str(int(cls.world.fork)))
            variables.setenv("WORKBENCH_YES", "1")
            yield lambda **own: OpenTarget(Workspace(folder), target, Options(**own).over(options), base=folder)

    @pytest.fixture(scope="class")
    @classmethod
    def opened(cls, opener):
        with opener() as opened:
            yield opened

    @pytest.fixture
    def episode(self, opened):
        with opened.begin() as episode:
            assert episode.recording.steps[0].error is None
            yield episode

    def test_the_description_has_valid_schemas_and_a_fingerprint(self, opened):
        description = opened.description
        assert description.tools or description.accepts_text
        for tool in (*description.tools, *description.operations):
            jsonschema.Draft202012Validator.check_schema(tool.input_schema)
        assert description.end_conditions
        assert "state" in description.abilities or description.notes
        assert re.fullmatch("[0-9a-f]{16}", description.fingerprint)

    def test_a_step_has_its_observation_log_and_changes(self, episode):
        step = episode.send(self.world.act(worlds.MOVE))
        start = episode.recording.state_at(0)
        assert (step.ended, step.error) == (False, None)
        assert "moved 1\n" in step.log
        assert self.world.total(patch(start, step.changes)) == self.world.total(start) + 1
        assert str(self.world.total(start) + 1) in dumps(step.observation)
        assert Step.from_json(json.loads(dumps(step.to_json()))) == step

    def test_winning_terminates_with_a_return_that_the_terms_explain(self, episode):
        episode.play(self.world.winning())
        session, steps = episode.recording.session, episode.recording.steps
        assert (session.outcome, session.terminated, session.truncated, session.reward) == ("graded", True, False, 3.0)
        assert sum(term.contribution or 0 for step in steps for term in step.terms) == 3.0

    def test_finish_always_ends_and_the_instance_can_be_reset(self, episode):
        assert episode.send(FINISH).ended
        with episode.reset(None, 0) as following:
            assert following.send(self.world.act(worlds.MOVE)).error is None

    def test_the_same_seed_and_actions_replay(self, opened, episode):
        episode.play(self.world.winning())
        assert replay(opened, episode.recording).verdict == "same"

    @pytest.mark.parametrize(
        "call", [Call("stpe", {"action": 1}), Call("step", {"acton": 1}), Call("step", raw="{oops")]
    )
    def test_an_invalid_action_is_a_step_and_does_not_crash(self, episode, call):
        step = episode.send(Action(calls=(call,)))
        assert step.error.kind == "invalid"

    def test_an_unknown_scenario_is_the_users_mistake(self, opened):
        with pytest.raises(InputError):
            opened.begin("nowhere")

    def test_instances_share_nothing(self, opened, episode):
        with opened.begin() as other:
            episode.send(self.world.act(worlds.MOVE))
            other.send(self.world.act(worlds.MOVE))
            assert self.world.total(other.recording.state_at(1)) == self.world.total(other.recording.state_at(0)) + 1
            other.driver.close()

    def check_crash(self, step, words, comment):
        assert (step.error.kind, step.ended, step.reward) == ("crash", True, None)
        assert words in step.error.message
        assert "workbench/worker" not in step.error.traceback
        if comment:
            assert os.path.basename(step.error.source.file) == self.world.file
            assert step.error.source.line == self.world.line_of(comment)

    @pytest.mark.parametrize(
        ("number", "words", "comment"),
        [
            (worlds.RAISE, "KeyError: 'boom'", "the raising line"),
            (worlds.READ_STDIN, "no standard input", "the reading line"),
            (worlds.SYS_EXIT, "SystemExit", "the exiting line"),
        ],
    )
    def test_an_exception_points_at_the_users_line(self, episode, number, words, comment):
        self.check_crash(episode.send(self.world.act(number)), words, comment)

    @pytest.mark.parametrize(
        ("number", "words", "comment"),
        [(worlds.SEGFAULT, "SIGSEGV", "the faulting line"), (worlds.EXIT, "status 7", None)],
    )
    def test_a_dead_process_is_a_step_with_its_log(self, episode, number, words, comment):
        step = episode.send(self.world.act(number))
        self.check_crash(step, words, comment)
        assert f"moved {number}" in step.log

    def test_a_hang_times_out_at_the_users_line(self, opened):
        for number, comment in ((worlds.HANG, "the hanging line"), (worlds.IGNORE_SIGNALS, "the stubborn line")):
            with opened.begin() as episode:
                episode.driver._timeout = self.world.patience  # Opening it again would import the framework again.
                step = episode.send(self.world.act(number))
            assert (step.error.kind, step.error.source.line) == ("timeout", self.world.line_of(comment))

    def test_a_hang_can_be_cancelled(self, episode):
        marker, stop = os.path.join(folder_of(episode.driver), "started"), threading.Event()
        canceller = threading.Thread(target=lambda: (until(lambda: os.path.exists(marker)), stop.set()))
        canceller.start()
        with cancellable(stop):
            assert episode.send(self.world.act(worlds.HANG)).error.kind == "cancelled"
        canceller.join()

    def test_a_flood_of_output_keeps_its_start_and_end(self, episode):
        step = episode.send(self.world.act(worlds.FLOOD))
        assert step.error is None
        assert all(part in step.log for part in ("moved 8\nstartxxx", "bytes left out", "xxx end\n"))
        assert len(step.log) < 100_000

    def test_a_killed_worker_is_replaced_and_nothing_outlives_the_target(self, opener):
        with opener() as opened:
            episode = opened.begin()
            instance, parent = evaluated(episode.driver, "(os.getpid(), os.getppid())")
            os.kill(parent, signal.SIGKILL)
            until(lambda: not is_running(instance))
            assert episode.send(self.world.act(worlds.MOVE)).error.kind == "crash"

            episode = opened.begin()
            folder = folder_of(episode.driver)
            pids = re.findall(r"pid (\d+)", episode.send(self.world.act(worlds.SPAWN)).log)
            assert len(pids) == 4
            assert all(map(is_running, pids))
        until(lambda: not any(map(is_running, pids)))
        assert not os.path.exists(folder)

    def test_state_can_be_edited_and_evaluated(self, opened, episode):
        path = self.world.total_path
        edited = episode.send(Action(op="set", args={"path": path, "value": 700}))
        assert (path, 700) in [(change.path, change.after) for change in edited.changes]
        assert (edited.reward, edited.observation) == (None, None)
        assert "701" in dumps(episode.send(self.world.act(worlds.MOVE)).observation)
        with contextlib.closing(scratch.Console(opened, episode.recording, 2)) as console:
            assert console.evaluate(self.world.total_expression).value == "701"

    def test_a_term_can_be_traced(self, opened, episode):
        episode.play(self.world.winning())
        step = next(step for step in reversed(episode.recording.steps) if step.reward)
        term = next(term for term in step.terms if term.contribution)
        explanation = scratch.explain(opened, episode.recording, step.index, term.name)
        values = [value for function in explanation.functions for line in function.lines for value in line.values]
        assert (explanation.difference, explanation.term.score) == (None, term.score)
        assert any(value.endswith(" > 0 → True") for value in values)
