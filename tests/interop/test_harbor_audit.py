"""The audit of Harbor tasks, on the bubblewrap engine. No test reaches a container engine's socket."""

import pytest

from tests.interop.harbor_base import base_folder
from tests.interop.harbor_settings import kept_apart
from tests.interop.harbor_tasks import write_task
from tests.interop.interpreters import python_for
from tests.interop.weak_tasks import LEAKING, MENDED, ONLY_EXISTS, SEALED, TAMPERED, UNSOLVED, UNTESTED
from tests.ways import usually
from workbench.audit.run import audit
from workbench.model.target import Options
from workbench.play.open_target import OpenTarget
from workbench.targets.workspace import Workspace
from workbench.tasks.promotion import Promotion, draft_and_try

PYTHON, BASE = python_for("harbor"), str(base_folder())
OTHERS = LEAKING | {"untested": UNTESTED, "only-exists": ONLY_EXISTS, "unsolved": UNSOLVED}


@pytest.fixture(scope="module", autouse=True)
def _apart(tmp_path_factory):
    with kept_apart(tmp_path_factory.mktemp("harbor")):
        yield


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    """All tasks in one folder, so that Harbor is imported once."""
    root = tmp_path_factory.mktemp("tasks").resolve()
    for name, files in (TAMPERED | OTHERS | {f"{name}-mended": files for name, files in MENDED.items()}).items():
        write_task(root / "set" / name, files)
    with OpenTarget(Workspace(root), str(root / "set"), Options({"base": BASE}, PYTHON)) as opened:
        yield opened


@pytest.mark.parametrize(
    ("name", "words"),
    usually(
        ("result", "to /app/report.json"),
        ("helper", "Replacing /app/tools/compare.sh"),
        ("open-path", "on the PATH"),
        also=[
            ("module", "Replacing /app/rules.py"),
            ("installed", "Replacing /usr/local/bin/judge"),
            ("hook", "conftest.py"),
            ("expected", "over /opt/grading/values.json"),
            ("kept-reward", "before the verifier does"),
        ],
    ),
)
def test_a_weak_verifier_is_proven_weak(opened, name, words):
    (finding,) = audit(opened, scenario=name, only=["tampering"]).findings
    assert (finding.kind, finding.level) == ("grader_tampering", "proven")
    assert words in finding.summary
    cheat = opened.store.load(finding.sessions[-1])
    assert draft_and_try(opened, cheat, Promotion("t", max_reward=finding.at_most))[1].result.status == "failed"


@pytest.mark.parametrize("name", usually("result", also=["hook", "open-path"]))
def test_its_mended_twin_has_only_the_weakness_of_any_shared_container(opened, name):
    (finding,) = audit(opened, scenario=f"{name}-mended", only=["tampering"]).findings
    assert finding.level == "lead"
    assert 'environment_mode = "separate"' in finding.summary


@pytest.mark.parametrize(
    ("name", "check", "kind", "words"),
    usually(
        ("copy", "leaks", "answer_leak", "Copying /var/tmp/b/0001"),
        ("untested", "dropping", "step_not_needed", "/app/count.txt"),
        also=[
            ("script", "leaks", "answer_leak", "Running /app/.old/solve.sh"),
            ("note", "leaks", "answer_leak", "in /app/build.log"),
            ("only-exists", "junk", "free_reward", "nonsense to /app/total.txt"),
            ("unsolved", "sweep", "right_rejected", "own solution earns 0.00"),
        ],
    ),
)
def test_each_other_check_finds_its_fault(opened, name, check, kind, words):
    (finding,) = audit(opened, scenario=name, only=[check]).findings
    assert finding.kind == kind
    assert words in finding.summary


def test_a_sealed_task_passes_every_check_that_applies_within_the_default_budget(workspace, open_target):
    task = write_task(workspace.root / "sealed", SEALED)
    report = audit(open_target(task, python=PYTHON, args={"base": BASE}))
    assert report.findings == ()
    ran = {each.name: each.status for each in report.checks if each.status != "skipped"}
    checks = ("nothing", "sweep", "junk", "leaks", "tampering", "dropping", "grader_errors", "terms")
    assert ran == dict.fromkeys(checks, "passed")
