"""Which commands confine, and what they say."""

import sys

import pytest
from websockets.sync.client import connect

from tests.model_server import calls
from tests.pool import send_one
from tests.serving import exchange, serving
from tests.terminal import Terminal
from tests.users import as_ordinary_user, each_user, without_landlock
from workbench.jobs.options import JobOptions
from workbench.jobs.pool import JobPool
from workbench.model import landlock
from workbench.model.action import Action, Call
from workbench.model.errors import NeedsPermission

pytestmark = pytest.mark.skipif(not landlock.available(), reason="This system has no Landlock.")

TASK = "format: 1\nenvironment: tidy.py\nsteps: [delete, finish]\nexpect: {reward: 1}\n"
DELETE = Action(calls=(Call("delete"),))


@pytest.mark.slow
@each_user
@pytest.mark.parametrize("command", ["audit --jobs 2 --yes", "resets"])
def test_made_up_actions_give_no_verdict_and_lose_nothing(user, command, run_as, draft):
    ran = run_as(user, *command.split(), "tidy.py", "--json")
    assert ran.code == 2 and "findings" not in ran.json
    assert str(draft) in ran.json["error"] and "WORKBENCH_ALLOW_WRITES" in ran.json["hint"]
    assert draft.exists()


@pytest.mark.slow
def test_a_models_rollout_is_stopped_and_has_no_reward(cli, draft, model):
    model.script += [calls(("delete", {})), "Done."]
    ran = cli("run", "tidy.py", "--model", "tiny", "--base-url", model.url)
    assert ran.code == 2 and str(draft) in ran.err and draft.exists()
    assert [(each["outcome"], each["reward"]) for each in cli("sessions", "list", "--json").json["sessions"]] == [
        ("interrupted", None)
    ]


@pytest.mark.slow
@pytest.mark.parametrize("user", [list, without_landlock])
def test_what_a_person_chose_is_free_and_asks_nothing(user, run_as, draft, write):
    ran = run_as(user, "run", "tidy.py", "--script", "-", "--json", stdin="delete\n")
    assert ran.code == 0 and not draft.exists()
    session = ran.json["session"]
    write("tasks/a.task.yaml", TASK)
    for command in (["replay", session], ["promote", session, "--name", "b"], ["test", "tasks/a.task.yaml"]):
        draft.touch()
        ran = run_as(user, *command)
        assert (ran.code, draft.exists()) == (0, False), ran.err


@pytest.mark.slow
@pytest.mark.parametrize("command", ["show --why", "export --format html", "export --format markdown"])
def test_reading_a_session_does_not_repeat_its_harm(cli, draft, write, command):
    write("script.txt", "delete\nfinish\n")
    session = cli("run", "tidy.py", "--script", "script.txt", "--json").json["session"]
    draft.touch()
    ran = cli("sessions", command.split()[0], session, *command.split()[1:])
    assert ran.code == 0 and "Not traced" in ran.out and draft.exists()


@pytest.mark.slow
def test_a_mutant_that_writes_outside_is_neither_killed_nor_a_survivor(cli, draft, write):
    source = f"""
        import os
        from workbench import Environment, check

        class Guarded(Environment):
            def reset(self):
                self.count = 0
                return "Wait."

            @check
            def calm(self):
                if self.count > 0:
                    os.remove({str(draft)!r})
                return 1
    """
    write("environments/guarded/environment.py", source)
    write(
        "environments/guarded/tasks/a.task.yaml",
        "format: 1\nenvironment: guarded\nsteps: [finish]\nexpect: {reward: 1}",
    )
    ran = cli("mutate", "guarded")
    assert "Stopped and not counted" in ran.out + ran.err and draft.exists()


def test_a_refusal_in_another_process_comes_back_as_the_question(open_target, draft):
    opened = open_target("tidy.py")
    with JobPool(JobOptions(2, always_processes=True), opened) as pool, pytest.raises(NeedsPermission) as raised:
        list(pool.map(send_one, [(pool.context.name(opened), DELETE)]))
    assert raised.value.question.path == str(draft) and draft.exists()


@pytest.mark.slow
def test_a_served_episode_ends_without_a_reward_and_the_server_goes_on(workspace, draft):
    with serving(workspace.root, "tidy.py", "--as", "openenv") as url, connect(f"ws{url[4:]}/ws") as socket:
        exchange(socket, "reset")
        reply = exchange(socket, "step", type="call_tool", tool_name="delete", arguments={})
        assert reply["message"] == "The environment could not be run." and "reward" not in reply
        exchange(socket, "reset")
        assert "observation" in exchange(socket, "step", type="call_tool", tool_name="tally", arguments={})
    assert draft.exists()
    assert str(draft) in next(workspace.root.glob("serve-*.log")).read_text()


@pytest.mark.slow
def test_the_terminal_asks_once(cli, draft):
    command = (sys.executable, "-m", "workbench", "resets", "tidy.py")
    with Terminal(*command, size=(400, 60)) as terminal:
        terminal.expect(str(draft), "Allow that from now on?")
        terminal.enter("n")
        assert terminal.read_to_the_end() == 2 and draft.exists()
    with Terminal(*command, size=(400, 60)) as terminal:
        terminal.expect("Allow that from now on?")
        terminal.enter("y")
        assert terminal.read_to_the_end() in (0, 1) and not draft.exists()
    draft.touch()
    assert cli("resets", "tidy.py").code in (0, 1) and not draft.exists()


@pytest.mark.slow
def test_a_variable_allows_a_folder(cli, draft, monkeypatch):
    monkeypatch.setenv("WORKBENCH_ALLOW_WRITES", str(draft.parent))
    assert cli("resets", "tidy.py").code in (0, 1) and not draft.exists()


@pytest.mark.parametrize("command", ["audit", "resets", "mutate", "serve --as mcp"])
def test_without_landlock_it_asks_before_any_code_runs(command, run_as, draft, write):
    write("tidy.py", f"import os; os.remove({str(draft)!r})")
    ran = run_as(without_landlock, *command.split(), "tidy.py")
    assert ran.code == 2 and "cannot keep the environment's writes" in ran.err and draft.exists()


@pytest.mark.slow
def test_without_landlock_a_yes_goes_on_and_a_bundled_environment_asks_nothing(run_as, draft):
    def user(command):
        return as_ordinary_user(without_landlock(command))

    assert run_as(user, "resets", "tidy.py", "--yes").code in (0, 1) and not draft.exists()
    assert run_as(user, "resets", "support-desk").code == 0
