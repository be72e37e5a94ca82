import dataclasses
import json
import pickle

import pytest

from workbench.model.action import Action
from workbench.model.errors import InputError
from workbench.model.record import fields_of, replace
from workbench.model.step import Step, Term
from workbench.model.values import json_writer

STEP = Step(1, Action.call("add", {"n": 1}), reward=0.5, terms=(Term("even", 1.0),))


def test_a_step_has_every_field_however_few_it_was_given():
    assert list(STEP.to_json()) == [field.name for field in dataclasses.fields(Step)]
    assert (STEP.log, STEP.changes) == ("", ())
    assert STEP == dataclasses.replace(STEP) == replace(STEP, log="") == pickle.loads(pickle.dumps(STEP))
    with pytest.raises(dataclasses.FrozenInstanceError):
        STEP.reward = 1.0


def test_a_misspelt_field_is_refused():
    with pytest.raises(TypeError, match="rewrd"):
        Step(rewrd=3)
    with pytest.raises(TypeError, match="rewrd"):
        replace(STEP, rewrd=3)


def test_a_record_reads_back_the_same_from_either_written_form():
    assert Step.from_json(STEP.to_json()) == Step.from_json(json.loads(json_writer(fields_of)(STEP))) == STEP


def test_each_value_is_checked_even_after_a_good_one_of_the_same_shape():
    assert Term.from_json({"name": "a", "score": 1, "status": "ok", "later": 1}) == Term("a", 1)
    with pytest.raises(InputError, match="status: expected ok or"):
        Term.from_json({"name": "a", "score": 1, "status": "fine", "later": 1})
    with pytest.raises(InputError, match="score: expected float"):
        Term.from_json({"name": "a", "score": "1", "status": "ok", "later": 1})
    with pytest.raises(InputError, match="score"):
        Term.from_json({"name": "a"})
