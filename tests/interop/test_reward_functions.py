"""Our rewards beside those of TRL's and verl's own functions, on rows in Parquet."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.interop.interpreters import python_for
from workbench.model.action import Action
from workbench.model.errors import InputError

PROJECT = Path(__file__).parent / "projects" / "reward"
TEXTS = {
    "trl": [r"<think> one by two by two by two </think> \boxed{0.5}", r"\boxed{3}", "<think> no </think> idea"],
    "verl": ["So #### 1,200", "1200", "#### 1200, or #### 7"],
}


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rewards")
    shutil.copy(PROJECT / "train.py", folder)
    command = [python_for("rewards"), PROJECT / "own_scoring.py"]
    done = subprocess.run(command, input=json.dumps(TEXTS), cwd=folder, stdout=subprocess.PIPE, text=True, check=True)
    return folder, json.loads(done.stdout)


def test_terms_and_totals_equal_those_of_trls_own_functions(own, open_target):
    folder, paid = own
    args = {"data": "trl.parquet", "tokenizer": "words"}
    opened = open_target(folder / "train.py", args=args, python=python_for("rewards"))
    assert (paid["trl"][0][:3], paid["trl"][1][1], paid["trl"][2][1]) == ([1, 1, 1], 0, None)
    with opened.begin() as episode:
        driver = episode.driver
        for index, (text, scores) in enumerate(zip(TEXTS["trl"], paid["trl"], strict=True)):
            driver.reset(str(index), 0)
            step = driver.step(Action(say=text))
            assert [term.score for term in step.terms] == scores
            weighted = zip(scores, [0.5, 2, 1, 1, 1, 1], strict=True)
            assert step.reward == pytest.approx(sum(score * weight for score, weight in weighted if score is not None))


def test_rewards_equal_those_of_verls_gsm8k_scorer(own, open_target):
    folder, paid = own
    opened = open_target(
        f"reward:{paid['gsm8k']}", args={"data": str(folder / "verl.parquet")}, python=python_for("rewards")
    )
    rewards = []
    for text in TEXTS["verl"]:
        with opened.begin() as episode:
            rewards.append(episode.send(Action(say=text)).reward)
    assert rewards == paid["verl"] == [1, 0, 0]


def test_a_parquet_file_that_was_cut_short_is_named(own, open_target):
    folder, paid = own
    (cut := folder / "cut.parquet").write_bytes((folder / "verl.parquet").read_bytes()[:-20])
    with pytest.raises(InputError, match=r"Cannot read .*cut\.parquet"):
        open_target(f"reward:{paid['gsm8k']}", args={"data": str(cut)}, python=python_for("rewards")).load()
