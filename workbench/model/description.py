"""What an environment says about itself."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Literal

from workbench.model import schema
from workbench.model.record import Record
from workbench.model.values import Json

Ability = Literal["state", "operate", "trace", "evaluate", "debug", "cancel", "neighbour", "solution", "verifier"]
TermKind = Literal["reward", "gate"]


@dataclass(frozen=True)
class Source(Record):
    """A place in code. For a function, `line` is its first line, decorators included."""

    file: str
    line: int
    function: str = ""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass(frozen=True)
class Tool(Record):
    name: str
    description: str = ""
    input_schema: dict[str, Json] = field(default_factory=dict)

    @property
    def parameters(self) -> dict[str, schema.Schema]:
        return schema.properties(self.input_schema)

    @property
    def signature(self) -> str:
        required = self.input_schema.get("required", ())
        parameters = (
            f"{name}{'' if name in required else '?'}: {schema.type_label(part, self.input_schema)}"
            for name, part in self.parameters.items()
        )
        return f"{self.name}({', '.join(parameters)})"


@dataclass(frozen=True)
class TermSpec(Record):
    """A part of the reward, as declared."""

    name: str
    weight: float = 1.0
    kind: TermKind = "reward"
    every_step: bool = False
    description: str = ""
    source: Source | None = None


@dataclass(frozen=True)
class Scenario(Record):
    id: str
    summary: str = ""


@dataclass(frozen=True)
class Description(Record):
    """`scenarios` is the first page of `scenario_count`, which is None where the count is unknown.

    An environment with no problems of its own has no scenarios, and its sessions have None for one.
    """

    name: str
    framework: str
    framework_version: str = ""
    summary: str = ""
    tools: tuple[Tool, ...] = ()
    operations: tuple[Tool, ...] = ()
    accepts_text: bool = False
    reply_schema: dict[str, Json] | None = None
    """The JSON Schema that all text must fit, where the trainer forces a model to keep to one."""
    terms: tuple[TermSpec, ...] = ()
    end_conditions: tuple[str, ...] = ()
    max_steps: int | None = None
    scenarios: tuple[Scenario, ...] = ()
    scenario_count: int | None = 0
    seats: tuple[str, ...] = ()
    abilities: tuple[Ability, ...] = ()
    notes: tuple[str, ...] = ()
    """What the user should know, such as what is hidden from us and how to get it."""
    fingerprint: str = ""
    """Of the code, data and framework. What a host puts here, such as a hash of the data in use, is hashed into it."""

    @property
    def in_container(self) -> bool:
        """Whether the agent has a shell in a container, whose files a verifier then grades."""
        return "verifier" in self.abilities

    @property
    def full_reward(self) -> float:
        """Full marks by the usual convention that each term scores up to 1."""
        return math.fsum(term.weight for term in self.terms if term.kind == "reward" and term.weight > 0) or 1.0
