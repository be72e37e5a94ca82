from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from tests.properties import seeded
from workbench.ui.input.plain_fit import plainly_fits

NAMES = st.sampled_from("ab")
VALUES = st.sampled_from(["a", "b", 0, 1, 1.0, 0.5, True, None, []])
PARTS = st.fixed_dictionaries(
    {"type": st.sampled_from(["string", "integer", "number", "boolean", ["string", "null"]])},
    optional={"enum": st.lists(VALUES, max_size=2), "minimum": st.just(1)},
)


@seeded(300)
@given(st.dictionaries(NAMES, PARTS), st.lists(NAMES, unique=True), st.dictionaries(NAMES, VALUES))
def test_what_plainly_fits_is_valid(parts, required, arguments):
    schema = {"type": "object", "properties": parts, "required": required, "additionalProperties": False}
    assert not plainly_fits(schema, arguments) or Draft202012Validator(schema).is_valid(arguments)


def test_flat_arguments_need_no_validator():
    schema = {"properties": {"order": {"type": "string", "description": "Its id."}}, "required": ["order"]}
    assert plainly_fits(schema, {"order": "A17"})
