"""The ways in which authors write an openenv.yaml."""

from pathlib import Path

import pytest

from workbench.frameworks.shared.manifest import Manifest, Reference


def manifest(**data):
    return Manifest(Path("absent"), data)


@pytest.mark.parametrize(
    "data",
    [
        {"entry_point": "env.core:World"},
        {"entrypoint": "./env/core.py:World"},
        {"environment": {"module": "env.core", "class": "World"}},
        {"environment": {"entry_point": "env.core:World"}},
        {"environment_class": "env.core.World"},
        {"runtime": {"app": "uvicorn env.core:World --port 7860"}},
    ],
)
def test_every_spelling_of_an_entry_point(data):
    assert Reference("env.core", "World") in [each for one in manifest(**data).entry_points for each in one.readings()]


def test_an_app_with_only_a_port_names_nothing():
    assert manifest(app={"port": 7860}).entry_points == []


@pytest.mark.parametrize(
    "tasks",
    [
        ["easy", 2],
        [{"id": "easy", "name": "An easy one"}, {"id": 2}, {"id": 2}],
        [{"name": "easy"}, {"task_id": 2}],
        {"easy": {"steps": 3}, "2": "The second"},
        [{"easy": {"steps": 3}}, {"2": None}],
    ],
)
def test_every_spelling_of_tasks(tasks):
    assert [task.id for task in manifest(tasks=tasks).tasks] == ["easy", "2"]


def test_a_task_has_its_own_grader_or_the_common_one_and_prose_is_none():
    tasks = [{"id": "a", "grader": "marks.a:grade"}, {"id": "b", "grader": "weighted coverage"}]
    graders = [task.grader for task in manifest(tasks=tasks, grader={"module": "marks", "function": "all"}).tasks]
    assert graders == [Reference("marks.a", "grade"), Reference("marks", "all")]
