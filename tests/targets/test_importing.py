"""A project's imports of itself, and what is said when loading fails."""

import shutil

import pytest

from tests.targets.layouts import gym, plain, write_all
from workbench.model.errors import MissingRequirement, RunError

NAMED = {"openenv.yaml": "name: their-env"}
PAY = "PAY = 3.0"
REGISTER = "import gymnasium\ngymnasium.register('{}', 'dots.envs:Dot', max_episode_steps=1, kwargs=dict(pay={}))\n"
DOTS = {"dots/envs/__init__.py": "from dots.envs.dot import Dot", "dots/envs/dot.py": gym()}


def paying(imports):
    return plain(imports=imports, reward="PAY")


LAYOUTS = {
    "from the root": ({"models.py": PAY, "server/world.py": paying("from models import PAY")}, "server/world.py"),
    "from its folder": ({"a/b/models.py": PAY, "a/b/world.py": paying("from models import PAY")}, "a/b/world.py"),
    "from src": ({"src/lib/pay.py": PAY, "world.py": paying("from lib.pay import PAY")}, "world.py"),
    "through src": ({"src/pay.py": PAY, "src/world.py": paying("from src.pay import PAY")}, "src/world.py"),
    "named as its folder": ({"env/pay.py": PAY, "env/env.py": paying("from env.pay import PAY")}, "env/env.py"),
    "through a neighbour": (
        {"models.py": PAY, "a/near.py": "from models import PAY", "a/world.py": paying("from near import PAY")},
        "a/world.py",
    ),
    "relative": ({"models.py": PAY, "server/world.py": paying("from ..models import PAY")}, "server/world.py"),
    "by the manifest's name": (
        {**NAMED, "models.py": PAY, "server/world.py": paying("from their_env.models import PAY")},
        "server/world.py",
    ),
    "past a broken __init__": (
        {**NAMED, "__init__.py": "from .gone import X", "models.py": PAY, "world.py": paying("from models import PAY")},
        "world.py",
    ),
    "beside a file of the folder's name": (
        {**NAMED, "server.py": "raise SystemExit", "server/world.py": paying(PAY)},
        "server/world.py",
    ),
    "named like a library": (
        {"pkg/__init__.py": "", "pkg/colorsys.py": paying(f"from colorsys import rgb_to_hsv\n{PAY}")},
        "pkg/colorsys.py",
    ),
    "beside a file named like a library": (
        {"pkg/__init__.py": "", "pkg/colorsys.py": "", "pkg/w.py": paying(f"from colorsys import rgb_to_hsv\n{PAY}")},
        "pkg/w.py",
    ),
    "data from the root": (
        {**NAMED, "data/pay.txt": "3", "env/world.py": paying("PAY = float(open('data/pay.txt').read())")},
        "env/world.py",
    ),
    "only registered": ({**DOTS, "dots/__init__.py": REGISTER.format("dots/Dot-v0", 3.0)}, "dots/envs/dot.py"),
}


def first_step(opened):
    with opened.begin() as episode:
        step = episode.send(episode.parse("step action=1"))
    assert step.error is None, step.error
    return step


@pytest.mark.slow
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_project_opens_by_its_folder_and_by_its_file(write, open_target, layout):
    files, file = LAYOUTS[layout]
    folder = write_all(write, files)
    assert [first_step(open_target(target)).reward for target in (folder, f"{folder}/{file}")] == [3, 3]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_same_targets_open_in_the_sandbox(write, open_target, layout):
    files, file = LAYOUTS[layout]
    folder = write_all(write, files)
    for target in (folder, f"{folder}/{file}"):
        assert first_step(open_target(target, sandbox="bubblewrap")).reward == 3


@pytest.mark.slow
def test_each_registered_id_has_its_own_arguments_and_time_limit(write, open_target):
    registering = REGISTER.format("Dot-v0", 3.0) + REGISTER.format("dots/Big-v1", 5.0)
    folder = write_all(write, {**DOTS, "dots/__init__.py": registering})
    steps = [first_step(open_target(f"{folder}/dots/__init__.py:{name}")) for name in ("Dot-v0", "dots/Big-v1")]
    assert [(step.reward, step.truncated) for step in steps] == [(3, True), (5, True)]


def test_the_description_says_what_was_chosen(write, open_target):
    notes = open_target(write_all(write, {"a/core.py": plain()})).description.notes
    assert notes[0] == "Opened a/core.py:World, because it is the only environment there."


@pytest.mark.parametrize(
    ("code", "others", "words"),
    [
        ("import models", {}, "has no models.py"),
        ("import their_env.gone", {}, "has no their_env.py"),
        ("import pricing", {"lib/deep/pricing.py": ""}, "Import lib.deep.pricing"),
        ("import auto_fix.core", {"auto-fix/core.py": ""}, "Rename it"),
        ("import web.routes", {"web.py": "", "web/routes.py": ""}, "web.py hides the folder web/"),
        ("import os\nos.environ['SHOP_ACCOUNT']", {}, "needs the variable SHOP_ACCOUNT"),
        ("raise ValueError('Set SHOP_API_KEY first')", {}, "needs the variable SHOP_API_KEY"),
        ("open('data/orders.csv')", {}, "needs the file orders.csv"),
    ],
)
def test_a_failure_to_load_names_what_is_missing(write, open_target, code, others, words):
    with pytest.raises(RunError) as caught:
        open_target(write_all(write, {**NAMED, "world.py": plain(imports=code), **others})).load()
    assert words in caught.value.hint
    assert not isinstance(caught.value, MissingRequirement)


def test_a_library_with_the_name_of_the_file_that_imports_it_is_to_be_installed(write, open_target):
    files = {"pkg/__init__.py": "", "pkg/absent_sim.py": plain(imports="import absent_sim")}
    with pytest.raises(MissingRequirement, match="--with absent_sim"):
        open_target(write_all(write, files)).load()
