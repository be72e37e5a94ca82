"""Choosing the release of verifiers that an environment was written for."""

import pytest

from workbench.frameworks.verifiers.releases import pinned
from workbench.model.errors import MissingRequirement
from workbench.model.target import Options
from workbench.play.open_target import OpenTarget
from workbench.targets.consent import NeedsConsent
from workbench.targets.workspace import Workspace

LOADER = "import verifiers as vf\n\ndef load_environment():\n    pass\n"
OLD_REPLY = "async def env_response(self, messages, state):\n    return [reply], state\n"


@pytest.mark.parametrize(
    ("requirement", "code", "expected"),
    [
        ("verifiers>=0.1.11", "", "verifiers==0.1.11"),
        (
            "verifiers[all] >= 0.1.6.post0, <0.2; os_name == 'posix'",
            "",
            "verifiers[all]==0.1.6.post0; os_name == 'posix'",
        ),
        ("verifiers>=0.1.2", "", "verifiers==0.1.5"),
        ("verifiers>=0.1.13.dev8", "", "verifiers==0.1.14"),
        ("verifiers>0.1.9,!=0.1.10", "", "verifiers==0.1.11"),
        ("verifiers>=0.1.5", "@vf.stop", "verifiers==0.1.8.post2"),
        ("verifiers>=0.1.5", "from verifiers.types import (\n    State,\n    UserMessage,\n)", "verifiers==0.1.11"),
        ("verifiers>=0.1.5", "vf.ToolEnv", "verifiers==0.1.5"),
        ("verifiers", "", "verifiers==0.3.1"),
        ("verifiers<0.1.11", "", "verifiers==0.1.10"),
        ("verifiers", OLD_REPLY, "verifiers==0.1.7.post0"),
        ("verifiers", "isinstance(message, dict)", "verifiers==0.1.10"),
        ("verifiers", "{'task': 'sums'}", "verifiers==0.1.12"),
        ("verifiers==0.1.6", "@vf.stop", "verifiers==0.1.6"),
        ("verifiers>=0.4", "", "verifiers>=0.4"),
        ("verifiers @ file:///wheels/v.whl", "", "verifiers @ file:///wheels/v.whl"),
    ],
)
def test_the_pin_and_the_code_decide(tmp_path, requirement, code, expected):
    (tmp_path / "env.py").write_text(f"import helpers\n{LOADER}")
    (tmp_path / "helpers.py").write_text(code)
    (tmp_path / "unrelated.py").write_text("vf.maybe_normalize_messages")
    assert pinned(requirement, tmp_path / "env.py") == expected


def test_a_taskset_is_left_alone(tmp_path):
    (tmp_path / "env.py").write_text("import verifiers.v1 as vf\n\nclass Sums(vf.Taskset): ...")
    assert pinned("verifiers>=0.2.0", tmp_path) == "verifiers>=0.2.0"


def test_the_repositorys_lock_outranks_a_stale_pin(tmp_path):
    (folder := tmp_path / "environments" / "game").mkdir(parents=True)
    (folder / "game.py").write_text(LOADER)
    (tmp_path / "uv.lock").write_text('[[package]]\nname = "verifiers"\nversion = "0.1.11"\n')
    assert [pinned(f"verifiers>={each}", folder) for each in ("0.1.5", "0.1.12")] == [
        "verifiers==0.1.11",
        "verifiers==0.1.12",
    ]


@pytest.mark.parametrize(
    ("header", "expected"),
    [('# /// script\n# dependencies = ["verifiers>=0.1.6"]\n# ///\n', "verifiers==0.1.6"), ("", "verifiers==0.3.1")],
)
@pytest.mark.parametrize("code", [LOADER, "def load_environment():\n    import verifiers\n"])
def test_that_release_is_the_one_offered(tmp_path, monkeypatch, header, expected, code):
    monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path / "cache"))
    (tmp_path / "env.py").write_text(header + code)
    opened = OpenTarget(Workspace(tmp_path), "env.py", Options(), base=tmp_path)
    with pytest.raises((NeedsConsent, MissingRequirement)) as refusal:
        opened.load()
    opened.close()
    assert f"--with {expected}" in refusal.value.hint
