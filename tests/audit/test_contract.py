import shutil
from pathlib import Path

import pytest

from tests.desk import record
from workbench.audit.run import audit
from workbench.cli.transcript import print_step
from workbench.jobs.options import JobOptions

pytestmark = pytest.mark.slow


@pytest.fixture
def breaching(workspace, open_target, monkeypatch):
    monkeypatch.setattr("workbench.audit.checks.contract._SECONDS", 600)
    shutil.copy(Path(__file__).with_name("breaching.py"), workspace.root)

    def opened(name):
        monkeypatch.setattr("workbench.audit.checks.contract._STEPS", 300 if name == "Overflowing" else 10)
        return open_target(f"breaching.py:{name}")

    return opened


def findings_of(opened):
    return audit(opened, only=["contract"], budget=600, job_options=JobOptions(1)).findings


@pytest.mark.parametrize(
    ("name", "level", "words"),
    [
        ("Overflowing", "proven", "is 101.0, not within 0.0 to 100.0"),
        ("Doubles", "proven", "its dtype is float64, not float32"),
        ("Aliasing", "proven", "changed in place by a later step"),
        ("OverwrittenByReset", "proven", "changed in place by the next reset"),
        ("OneInfo", "proven", "The info of step 0 was changed in place"),
        ("NoInfo", "proven", "NoneType, not a dict"),
        ("RareStart", "proven", "element [0] is -1.0"),
        ("AlwaysSeven", "proven", "always seeded with 7"),
        ("OwnGenerator", "lead", "always seeded with 5"),
        ("SeedOrZero", "lead", "without a seed all start the same"),
        ("Reseeding", "lead", "differ from run to run"),
        ("NoSeed", "proven", "takes no `seed`"),
        ("NoOptions", "proven", "takes no `options`"),
        ("FourValues", "proven", "step() returned 4 values"),
        ("NumberForFlag", "lead", "`terminated` is None"),
        ("FloatPicture", "lead", "dtype uint8"),
        ("Raising", "proven", "offered the move 0, but it fails: ValueError"),
        ("Punishing", "lead", "just as the forbidden move"),
        ("MaskMethod", "proven", "action_masks() offered"),
        ("ShortMask", "proven", "2 entries for 3 actions"),
        ("Counter", "lead", "changed in place"),
        ("Swallowing", "lead", "calls of `find` failed"),
    ],
)
def test_a_breach_is_found(breaching, name, level, words):
    found = [each for each in findings_of(breaching(name)) if each.kind == "broken_contract"]
    assert [each.level for each in found if words in each.summary] == [level], found


@pytest.mark.parametrize("name", ["Tank", "NothingRandom", "FixedLayout", "Piles", "Desk"])
def test_an_environment_that_keeps_its_contract_is_quiet(breaching, name):
    assert findings_of(breaching(name)) == ()


def test_a_breach_in_hand_play_is_stored_and_printed(breaching, capsys):
    opened = breaching("Aliasing")
    stored = opened.store.load(record(opened, "step 1").session.id)
    assert [[each.rule for each in step.breaches or ()] for step in stored.steps] == [[], ["observation_aliased"]]
    print_step(stored, stored.steps[1])
    assert "broken contract: The observation of step 0 was changed" in capsys.readouterr().out


def test_the_reward_that_a_wrapper_changed_is_shown_beside_the_outer_one(breaching, capsys):
    played = record(breaching("repeated"), "step 2", "step 0")
    assert [step.reward for step in played.steps[1:]] == [0, -1]
    reason = "Piles paid -2 over 3 steps (0, -1, -1), and a wrapper made that -1."
    assert [step.terms[0].reason for step in played.steps[1:]] == ["", reason]
    print_step(played, played.steps[2])
    assert reason in capsys.readouterr().out
