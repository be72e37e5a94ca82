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
    monkeypatch.setattr("workbench.audit.checks.contract._STEPS", 1)
    shutil.copy(Path(__file__).with_name("breaching.py"), workspace.root)
    return lambda name: open_target(f"breaching.py:{name}")


def findings_of(opened):
    return audit(opened, only=["contract"], budget=600, job_options=JobOptions(1)).findings


BREACHES = {
    "Overflowing": {"is 101.0, not within 0.0 to 100.0": "proven"},
    "Sloppy": {
        "its dtype is float64, not float32": "proven",
        "NoneType, not a dict": "proven",
        "takes no `options`": "proven",
        "always seeded with 7": "proven",
    },
    "Doubtful": {
        "`terminated` is None": "lead",
        "dtype uint8": "lead",
        "without a seed all start the same": "lead",
    },
    "OverwrittenByReset": {"changed in place by the next reset": "proven"},
    "OneInfo": {"The info of step 0 was changed in place": "proven"},
    "RareStart": {"element [0] is -1.0": "proven"},
    "OwnGenerator": {"always seeded with 5": "lead"},
    "Reseeding": {"differ from run to run": "lead"},
    "NoSeed": {"takes no `seed`": "proven", "step() returned 4 values": "proven"},
    "Raising": {"offered the move 0, but it fails: ValueError": "proven"},
    "Punishing": {"just as the forbidden move": "lead"},
    "MaskMethod": {"action_masks() offered": "proven"},
    "Counter": {"changed in place": "lead"},
    "Swallowing": {"calls of `find` failed": "lead"},
}


@pytest.mark.parametrize("name", BREACHES)
def test_each_breach_is_found_once(breaching, name):
    found = [each for each in findings_of(breaching(name)) if each.kind == "broken_contract"]
    levels = {words: each.level for words in BREACHES[name] for each in found if words in each.summary}
    assert (levels, len(found)) == (BREACHES[name], len(BREACHES[name])), found


@pytest.mark.parametrize("name", ["NothingRandom", "FixedLayout", "Piles", "Desk"])
def test_an_environment_that_keeps_its_contract_is_quiet(breaching, name):
    assert findings_of(breaching(name)) == ()


def test_a_breach_in_hand_play_is_stored_and_printed(breaching, capsys):
    opened = breaching("Aliasing")
    stored = opened.store.load(record(opened, "step 1").session.id)
    assert [[each.rule for each in step.breaches or ()] for step in stored.steps] == [[], ["observation_aliased"]]
    print_step(stored, stored.steps[1])
    assert "broken contract: The observation of step 0 was changed" in capsys.readouterr().out


def test_a_class_without_a_seed_is_not_blamed_for_actions_outside_its_space(breaching):
    step = record(breaching("NoSeed"), "step 7").steps[1]
    assert (step.error.kind, step.error.message) == ("invalid", "Expected a whole number from 0 to 1, not 7.")


def test_a_mask_must_have_an_entry_for_each_action(breaching):
    (breach,) = record(breaching("ShortMask")).steps[0].breaches
    assert breach.message == "`action_mask` has 2 entries for 3 actions."


def test_the_reward_that_a_wrapper_changed_is_shown_beside_the_outer_one(breaching, capsys):
    played = record(breaching("repeated"), "step 2", "step 0")
    assert [step.reward for step in played.steps[1:]] == [0, -1]
    reason = "Piles paid -2 over 3 steps (0, -1, -1), and a wrapper made that -1."
    assert [step.terms[0].reason for step in played.steps[1:]] == ["", reason]
    print_step(played, played.steps[2])
    assert reason in capsys.readouterr().out
