"""What `workbench test` takes its arguments to name."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from workbench.play.open_target import OpenTarget
from workbench.targets.workspace import bundled_folder, task_files
from workbench.tasks.opening import tasks_of

TASK = "format: 1\nenvironment: flawed-desk\nsteps: [refund A17 40]\nexpect: {reward: 1}\n"


def names_run(cli, *arguments):
    return {Path(each["task"]).name for each in cli("test", "--json", *arguments).json["results"]}


@pytest.mark.slow
def test_a_task_added_to_a_bundled_environment_does_not_hide_its_own(cli, write):
    write("environments/flawed-desk/tasks/mine.task.yaml", TASK)
    bundled = {path.name for path in task_files(bundled_folder() / "flawed-desk")}
    assert names_run(cli, "flawed-desk") == {"mine.task.yaml", *bundled} != {"mine.task.yaml"}


@pytest.mark.slow
def test_a_copy_of_a_bundled_environment_has_only_its_own_tasks(cli, workspace, write):
    copy = workspace.environments_folder / "flawed-desk"
    shutil.copytree(bundled_folder() / "flawed-desk", copy, ignore=shutil.ignore_patterns("tasks"))
    write("environments/flawed-desk/tasks/mine.task.yaml", TASK)
    assert names_run(cli, "flawed-desk") == {"mine.task.yaml"}


@pytest.mark.slow
def test_a_source_file_stands_for_the_tasks_of_its_environment(cli, write):
    source = write("one.py", "import workbench\nclass One(workbench.Environment):\n    def reset(self): return 'Hi'\n")
    write("environments/one/environment.toml", 'target = "../../one.py"')
    write("environments/one/tasks/kept.task.yaml", "format: 1\nenvironment: one\nexpect: {terminated: true}\n")
    assert names_run(cli, source) == {"kept.task.yaml"}


@pytest.mark.slow
def test_every_task_file_is_run_or_named_by_the_command_and_by_pytest(cli, desk, workspace, write):
    task, folder = "format: 1\nenvironment: desk\nexpect: {reward: 0}\n", workspace.environments_folder
    run = ["tasks/a.task copy.yaml", "tasks/b.yaml", "tasks/build/c.task.yaml", "more/d.task.yaml"]
    named = ["tasks/e.task.yaml.bak", "tasks/.old/f.task.yaml", "tasks/.g.task.yaml"]
    for name in (*run, *named, "../../lab/h.task.yaml"):
        write(desk / name, task)
    write(desk / "tasks/data.yaml", "format: csv\nenvironment: desk\n")
    shutil.copytree(desk, workspace.root / "elsewhere", ignore=shutil.ignore_patterns("tasks", "more"))
    write("elsewhere/tasks/i.task.yaml", task)
    (folder / "linked").symlink_to("../elsewhere")
    (desk / "tasks/loop").symlink_to("..")
    (desk / "tasks/j.task.yaml").symlink_to("gone")
    ran = cli("test", "--json")
    statuses = {Path(each["task"]).name[0]: each["status"] for each in ran.json["results"]}
    assert statuses == dict.fromkeys("abcdi", "passed") | {"j": "error"}
    assert sorted(Path(line).name.lstrip(".")[0] for line in ran.err.splitlines()[1:]) == list("efgh")
    with OpenTarget(workspace, "desk") as opened:
        assert sorted(path.name[0] for path in tasks_of(opened)) == list("abcdj")
    (desk / "tasks/loop").unlink()
    command = [sys.executable, "-m", "pytest", "--collect-only", "-q"]
    listed = subprocess.run(command, capture_output=True, text=True).stdout
    assert [name for name in (*run, *named, "h.task.yaml", "i.task.yaml", "j.task.yaml") if name not in listed] == []
