"""What `workbench test` takes its arguments to name."""

import shutil
from pathlib import Path

from workbench.drivers.workspace import bundled_folder, task_files

TASK = "format: 1\nenvironment: flawed-desk\nsteps: [refund A17 40]\nexpect: {reward: 1}\n"


def names_run(cli, *arguments):
    return {Path(each["task"]).name for each in cli("test", "--json", *arguments).json["results"]}


def test_a_task_added_to_a_bundled_environment_does_not_hide_its_own(cli, write):
    write("environments/flawed-desk/tasks/mine.task.yaml", TASK)
    bundled = {path.name for path in task_files(bundled_folder() / "flawed-desk")}
    assert names_run(cli, "flawed-desk") == {"mine.task.yaml", *bundled} != {"mine.task.yaml"}


def test_a_copy_of_a_bundled_environment_has_only_its_own_tasks(cli, workspace, write):
    copy = workspace.environments_folder / "flawed-desk"
    shutil.copytree(bundled_folder() / "flawed-desk", copy, ignore=shutil.ignore_patterns("tasks"))
    write("environments/flawed-desk/tasks/mine.task.yaml", TASK)
    assert names_run(cli, "flawed-desk") == {"mine.task.yaml"}


def test_a_source_file_stands_for_the_tasks_of_its_environment(cli, write):
    source = write("one.py", "import workbench\nclass One(workbench.Environment):\n    def reset(self): return 'Hi'\n")
    write("environments/one/environment.toml", 'target = "../../one.py"')
    write("environments/one/tasks/kept.task.yaml", "format: 1\nenvironment: one\nexpect: {terminated: true}\n")
    assert names_run(cli, source) == {"kept.task.yaml"}
