"""The short cut for plain arguments gives what pydantic would."""

import enum
from typing import Literal

import pytest

from workbench.model.action import Call
from workbench.model.values import tag_numbers
from workbench.sdk.tools import InvalidCall, MethodTool


class Size(enum.StrEnum):
    SMALL = "a"


VALUES = ["a", "1", "é", "\ud800", 1, 0, 2**70, 1.0, 1.5, float("nan"), float("inf"), True, None, [1], {"a": 1}]


def outcome(tool, arguments):
    try:
        return repr(tool.validate(Call("t", tag_numbers(arguments))))
    except InvalidCall as error:
        return str(error)


@pytest.mark.parametrize(
    "hint", [str, int, float, bool, Literal["a", 1], Literal[Size.SMALL], Size, int | None, list[int]], ids=str
)
def test_plain_arguments_are_read_as_the_model_reads_them(hint):
    def method(first: hint, second: hint = None): ...

    quick, thorough = MethodTool("t", method), MethodTool("t", method)
    thorough._plain = None
    for value in VALUES:
        for arguments in ({"first": value}, {"second": value}, {"second": value, "first": "a"}):
            assert outcome(quick, arguments) == outcome(thorough, arguments)
