import shutil
import venv

import pytest

from workbench.model.errors import InputError, RunError
from workbench.targets.workspace import Workspace

TINY = """
    from workbench import Environment

    class Tiny(Environment):
        def __init__(self, greeting="hello"):
            self.greeting = greeting

        def reset(self, scenario):
            return self.greeting
"""


def first_observation(opened):
    with opened.begin() as episode:
        step = episode.recording.steps[0]
    assert step.error is None, step.error.traceback
    return step.observation


@pytest.mark.parametrize("target", ["lab/tiny.py", "lab/tiny.py:Tiny", "lab", "./lab", "lab.tiny:Tiny"])
def test_every_spelling_of_a_target_opens_it(write, open_target, target):
    write("lab/tiny.py", TINY)
    assert first_observation(open_target(target)) == "hello"


def test_a_file_in_a_package_keeps_its_relative_imports(write, open_target):
    write("src/pkg/__init__.py", "")
    write("src/pkg/words.py", "WORD = 'relative'")
    write(
        "src/pkg/env.py", TINY.replace("    from", "    from .words import WORD\n    from").replace('"hello"', "WORD")
    )
    assert first_observation(open_target("src/pkg/env.py")) == "relative"


def test_a_file_may_share_its_name_with_a_standard_module(write, open_target):
    assert first_observation(open_target(write("random.py", TINY))) == "hello"


@pytest.mark.slow
def test_a_name_takes_its_options_from_environment_toml_and_the_users_win(write, open_target):
    write("lab/tiny.py", TINY)
    write("environments/t/environment.toml", 'target = "../../lab/tiny.py"\n[args]\ngreeting = "toml"')
    assert first_observation(open_target("t")) == "toml"
    assert first_observation(open_target("t", args={"greeting": "mine"})) == "mine"
    assert open_target("lab/tiny.py").resolved.name == "t"


def test_the_workspace_is_the_nearest_folder_upward(workspace, write, monkeypatch):
    monkeypatch.delenv("WORKBENCH_DIR")
    deep = write("environments/a/deep/file", "").parent
    assert Workspace.find(deep) == workspace


@pytest.mark.parametrize(
    ("target", "options", "words"),
    [
        ("suport-desk", {}, "Did you mean 'support-desk'?"),
        ("tiyn.py", {}, "Did you mean 'tiny.py'?"),
        ("tiny.py:Tiyn", {}, "Did you mean 'Tiny'?"),
        ("tiny.py", {"args": {"greting": 1}}, "Did you mean 'greeting'?"),
        ("gym:CartPol-v1", {}, "Did you mean 'CartPole-v1'?"),
        ("gym:Taxi-v3", {}, "Did you mean 'Taxi-v4'?"),
        ("two.py", {}, "several environments: A, B"),
        ("none.py", {}, "holds no environment"),
        ("absent:Env", {}, "There is no module 'absent'"),
        ("tiny.py", {"python": "no/python"}, "There is no interpreter"),
        ("tiny.py", {"args": {"api_key": "0123456789"}}, "looks like a credential"),
    ],
)
def test_mistakes_name_the_nearest_or_the_next_step(write, open_target, target, options, words):
    write("tiny.py", TINY)
    write("none.py", "x = 1")
    write("two.py", "from workbench import Environment\nclass A(Environment): ...\nclass B(Environment): ...")
    with pytest.raises(InputError) as caught:
        open_target(target, **options).load()
    assert words in str(caught.value)


@pytest.mark.parametrize(
    ("source", "words"),
    [("x = 1\ndef f(:\n", "broken.py:2: SyntaxError"), ("\nimport no_such_thing\n", "--with no_such_thing")],
)
def test_code_that_cannot_load_says_where_and_what_to_do(workspace, open_target, source, words):
    (workspace.root / "broken.py").write_text(source)
    with pytest.raises(RunError) as caught:
        open_target("broken.py").load()
    assert words in str(caught.value)


def test_a_secret_reaches_the_environment_but_not_the_record(write, open_target, monkeypatch):
    monkeypatch.setenv("GREETING", "correct-horse-battery")
    write("tiny.py", TINY.replace("return self.greeting", "print(self.greeting); return len(self.greeting)"))
    with open_target("tiny.py", args={"greeting": "${GREETING}"}).begin() as episode:
        recording = episode.recording
    assert recording.steps[0].observation == len("correct-horse-battery")
    assert "horse" not in f"{recording.to_json()} {recording.state_at(0)}"


@pytest.mark.slow
def test_the_fingerprint_follows_code_and_data_but_not_location_or_tasks(workspace, write, open_target):
    def fingerprint(folder="lab"):
        return open_target(f"{folder}/tiny.py").description.fingerprint

    write("lab/tiny.py", TINY + "            import late; open('data.json')")
    write("lab/late.py", "")
    write("lab/data.json", "1")
    seen = [fingerprint()]
    write("lab/unrelated.txt", "x")
    write("lab/tasks/a.task.yaml", "x")
    shutil.copytree(workspace.root / "lab", workspace.root / "moved")
    assert fingerprint("moved") == seen[0]
    for name in ("late.py", "data.json"):
        write(f"lab/{name}", "2")
        seen.append(fingerprint())
    assert len(set(seen)) == 3


def test_a_bare_interpreter_sees_none_of_our_dependencies_and_says_what_to_add(tmp_path, open_target):
    venv.create(tmp_path / "bare", symlinks=True)
    with pytest.raises(RunError, match="No module named 'gymnasium'") as caught:
        open_target("gym:Taxi-v4", python=str(tmp_path / "bare")).load()
    assert "--with gymnasium" in caught.value.hint


@pytest.mark.slow
def test_requirements_build_an_interpreter_once(tmp_path, write, open_target, monkeypatch):
    monkeypatch.setenv("WORKBENCH_YES", "1")
    monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path / "cache"))
    write("rows.yaml", "- {prompt: from yaml}")
    write(
        "env.py",
        """
        import importlib.util, six
        from workbench import Environment

        class Probe(Environment):
            scenarios = "rows.yaml"
            def reset(self, scenario):
                return [scenario["prompt"], six.__version__, bool(importlib.util.find_spec("textual"))]
        """,
    )
    messages = []
    for _ in range(2):
        opened = open_target("env.py", requirements=("six==1.16.0",))
        opened.progress = messages.append
        assert first_observation(opened) == ["from yaml", "1.16.0", False]
    assert sum("Building" in message for message in messages) == 1
    with pytest.raises(RunError, match="Could not build"):
        open_target("env.py", requirements=("six==0.0.0.1",)).load()
