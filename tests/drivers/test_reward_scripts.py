"""Rewards inside training scripts. None of the training libraries is installed, so importing one fails the test."""

import textwrap

import pytest

from tests.drivers.test_reward_functions import ROWS, jsonl, said
from workbench.model.action import Action
from workbench.model.errors import InputError, MissingRequirement
from workbench.play.scratch import explain

HEAD = """
import os, re, sys, torch
from datasets import load_dataset
from huggingface_hub import login
from trl import GRPOConfig, GRPOTrainer
login()
dataset = load_dataset("sums")
def one(completions, **kwargs): return [1]
def ten(completions, **kwargs): return [10]
"""
TRAIN = "trainer = GRPOTrainer('model', reward_funcs=[f], train_dataset=dataset)\ntrainer.train()\n"


@pytest.fixture
def script(write, open_target):
    def script(*parts, target="train.py", **args):
        write("train.py", HEAD + "".join(map(textwrap.dedent, parts)))
        write("rows.jsonl", jsonl(ROWS))
        return open_target(target, args={"data": "rows.jsonl", **args})

    return script


def test_the_trainers_functions_and_weights_are_played_and_nothing_trains(script):
    source = """
        def main():
            funcs = [one, ten]
            GRPOTrainer("model", funcs, args=GRPOConfig(reward_weights=[2, 0.5])).train()
        main()
    """
    assert said(script(source), "x").reward == 7
    opened = script(source, target="reward:train.py:ten")
    assert said(opened, "x").reward == 5
    assert "also trains with one" in opened.description.notes[0]
    assert opened.description.notes[1].endswith("were not run: 5-6, 13.")


@pytest.mark.parametrize(
    "setting",
    [
        "T['pay'] = 3",
        "for key in ['pay']: T.update({key: 3})",
        "def fill(): T['pay'] = 3\nfill()",
        "def fill(table): table['pay'] = 3\ndone = fill(T)",
        "def swap():\n    global T\n    T = {'pay': 3}\nswap()",
        "def register(g): T[g.__name__] = g()\n@register\ndef pay(): return 3",
        "os.environ['PAY'] = '3'\nT = {'pay': int(os.getenv('PAY', 0))}",
        "sys.path.insert(0, os.path.join(os.path.dirname(__file__), 'lib'))\nfrom tables import T",
        "import random\nrandom.seed(7)\nT['pay'] = random.randrange(1, 9) - 3",
        "import argparse\np = argparse.ArgumentParser()\np.add_argument('--pay', default=3)\nT = vars(p.parse_args())",
    ],
)
def test_whatever_prepares_the_rewards_data_is_run(script, write, setting):
    write("lib/tables.py", "T = {'pay': 3}")
    source = f"T = {{'pay': 0}}\n{setting}\ndef f(completions, **kwargs): return [T['pay']]\n"
    assert said(script(source, TRAIN, "T['pay'] = 9\n"), "x").reward == 3


def test_a_subclass_of_the_trainer_is_read_like_the_trainer(script):
    source = """
        class Mine(GRPOTrainer):
            def __init__(self, reward_funcs, **others):
                super().__init__(reward_funcs=reward_funcs, **others)
        Mine(reward_funcs=[one, ten], args=GRPOConfig(reward_weights=[3, 1])).train()
    """
    assert said(script(source), "x").reward == 13


def test_other_uses_of_a_module_that_the_rewards_need_are_not_run(script):
    assert said(script("os.abort()\ndef f(completions, **kwargs): return [len(os.sep)]\n", TRAIN), "x").reward == 1


def test_rewards_from_another_file_are_found_through_the_trainer(script, write):
    write("scoring.py", "def f(completions, **kwargs): return [4]")
    write("loading.py", "import torch")
    assert said(script("from loading import rows\nfrom scoring import f\n", TRAIN), "x").reward == 4


@pytest.mark.slow
@pytest.mark.parametrize("opening", ["def main():", "if __name__ == '__main__':"])
def test_rewards_may_be_defined_where_the_trainer_is_made(script, opening):
    source = f"""
        {opening}
            import math
            options = parser.parse_args()
            model = torch.load(options.model)
            base = 4
            def f(completions, **kwargs): return [math.sqrt(base)]
            def g(completions, **kwargs): return [options.pay]
            GRPOTrainer(model, reward_funcs=[f, g]).train()
    """
    assert said(script(source, target="train.py:f"), "x").reward == 2
    with pytest.raises(InputError, match="the rewards read options"):
        script(source).load()
    assert said(script(source, options={"pay": 5}), "x").reward == 7


@pytest.mark.parametrize(
    ("source", "words", "args", "reward"),
    [
        (
            "def main(cli):\n    GRPOTrainer(reward_funcs=[one, ten], args=GRPOConfig(reward_weights=[cli.a, 1]))",
            "reward_weights is `.cli.a, 1.`",
            {"reward_weights": [3, 1]},
            13,
        ),
        (
            "SETTINGS = {'reward_weights': [2, 1]}\nGRPOTrainer(reward_funcs=[one, ten], args=GRPOConfig(**SETTINGS))",
            "whether the trainer gets these",
            {"reward_weights": [2, 1]},
            12,
        ),
        (
            "PAY = 0\ndef f(completions, **_): return [PAY]\ndef main():\n    global PAY\n    PAY = int(sys.argv[1])\n"
            "    GRPOTrainer(reward_funcs=f).train()\nif __name__ == '__main__': main()",
            "the rewards read PAY",
            {"PAY": 6},
            6,
        ),
    ],
)
def test_a_value_that_only_training_knows_is_asked_for(script, source, words, args, reward):
    with pytest.raises(InputError, match=words):
        script(source).load()
    assert said(script(source, **args), "x").reward == reward


def test_a_function_that_main_replaces_is_not_mistaken_for_the_one_that_trains(script):
    source = "def main():\n    def one(completions, **_): return [2]\n    GRPOTrainer(reward_funcs=[one]).train()"
    for target in ("train.py", "train.py:one"):
        with pytest.raises(InputError, match=r"known only in training|trains with another"):
            script(source, target=target).load()


@pytest.mark.parametrize(("package", "line"), [("import torch", "PAY = 2"), ("", "from .rates import PAY")])
def test_a_files_package_is_imported_only_if_the_file_asks(write, open_target, package, line):
    write("project/__init__.py", package)
    write("project/rates.py", "PAY = 2")
    write("rows.jsonl", jsonl(ROWS))
    path = write("project/scoring.py", f"{line}\ndef f(completions, **kwargs): return [PAY]")
    assert said(open_target(path, args={"data": "rows.jsonl"}), "x").reward == 2


def test_a_term_is_traced_on_the_lines_of_the_script(script):
    opened = script("def f(completions, **kwargs):\n    pay = 1 + 1\n    return [pay]\n", TRAIN)
    with opened.begin() as episode:
        episode.send(Action(say="x"))
    (function,) = explain(opened, episode.recording, 1, "f").functions
    assert (function.source.line, function.returned) == (9, "[2]")


def test_the_command_that_installs_a_missing_package_keeps_the_rows(script):
    with pytest.raises(MissingRequirement) as raised:
        script("def f(completions, **kwargs): return [torch.pi]\n", TRAIN).load()
    assert "train.py --data rows.jsonl --with torch" in raised.value.hint
