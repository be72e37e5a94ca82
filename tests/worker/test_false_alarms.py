"""Neither a random episode id nor a long temporary path makes a sound environment look faulty."""

import json
import os
import uuid

import pytest

from workbench.model.masks import Masks
from workbench.model.short_paths import add_short_name, remove_dead_short_names, short_name

LAMP = """
    import os, uuid
    from workbench import Environment, check, tool

    class Lamp(Environment):
        def reset(self, scenario):
            self.episode_id, self.on = str(uuid.uuid4()), False
            return f"Episode {self.episode_id} has begun."

        @tool
        def flip(self):
            self.on = True
            return {"episode_id": self.episode_id, "on": True}

        @tool
        def roll(self):
            return {"episode_id": self.episode_id, "token": uuid.uuid4().hex}

        @check
        def lit(self):
            return self.on
"""
GRADER = """
    import multiprocessing, tempfile
    from workbench import Environment, check, tool

    class Grader(Environment):
        @tool
        def where(self):
            return tempfile.gettempdir()

        @check
        def ran(self):
            with multiprocessing.get_context("METHOD").Manager() as manager:
                return manager.list([1.0])[0]
"""


def looks_alike(shape):
    first, second = (Masks().observed(shape(uuid.uuid4())) for _ in range(2))
    return first == second


@pytest.mark.parametrize(
    "shape",
    [
        lambda new: {"episode_id": str(new), "message": f"Saved in /runs/{new}."},
        lambda new: {"metadata": {"episodeId": f"ep_a{new.hex[:8]}"}},
        lambda new: json.dumps({"rollout_id": new.hex}),
        lambda new: [{"role": "user", "content": f"Episode started with id {new}"}],
    ],
)
def test_an_episode_id_is_masked(shape):
    assert looks_alike(shape)


@pytest.mark.parametrize(
    "shape",
    [
        lambda new: {"episode_id": "abcdef12", "secret": str(new)},
        lambda new: {"last_episode_id": str(new)},
        lambda new: [{"episode_id": str(new)}, {"episode_id": "abcdef12"}],
    ],
)
def test_other_random_text_is_not(shape):
    assert not looks_alike(shape)


def test_a_count_of_episodes_is_not():
    assert Masks().observed(counted := {"episode_id": "episode-00000002"}) == counted


@pytest.mark.slow
def test_an_episode_id_repeats_but_a_random_token_beside_it_does_not(write, cli):
    write("lamp.py", LAMP)
    flip, roll = (
        json.loads(cli("run", "lamp.py", "--script", "-", "--json", stdin=line).out)["session"]
        for line in ("flip", "roll")
    )
    assert (cli("promote", flip, "--name", "lit").code, cli("test").code) == (0, 0)
    ran = cli("replay", flip)
    assert ran.code == 0 and "episode_id" not in ran.out
    ran = cli("replay", roll)
    assert ran.code == 1 and "/observation/token" in ran.out


@pytest.mark.slow
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_manager_starts_under_a_long_temporary_path(method, write, cli, tmp_path, monkeypatch):
    (temporary := tmp_path / ("long" * 30)).mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    write("grader.py", GRADER.replace("METHOD", method))
    ran = cli("run", "grader.py", "--script", "-", stdin="where")
    assert ran.code == 0 and "return 1.00" in ran.out and "<private>/tmp" in ran.out
    assert not list(temporary.iterdir())


def test_a_short_name_does_not_outlast_its_folder(tmp_path):
    (folder := tmp_path / ("long" * 30)).mkdir()
    add_short_name(str(folder))
    remove_dead_short_names()
    assert os.readlink(short_name(str(folder))) == str(folder)
    folder.rmdir()
    remove_dead_short_names()
    assert not os.path.lexists(short_name(str(folder)))
