"""Crashes on valid use, told apart from an environment's raising on an action that it never offered."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass

from workbench.model.action import Action
from workbench.model.description import Description, Source
from workbench.model.finding import Level
from workbench.model.json_text import json_or
from workbench.model.pointer import MISSING
from workbench.model.schema import Schema
from workbench.model.session import Recording
from workbench.model.step import Step, StepError
from workbench.model.values import Json
from workbench.play.coverage import place_of
from workbench.play.episode import Episode
from workbench.play.generation import legal_actions

_RAISED_ON_PURPOSE = re.compile(r'  File "[^\n]*\n +(raise|assert)\b(?!.*\n  File ")', re.DOTALL)
_FORBIDS = re.compile(
    r"illegal|invalid (move|action)|not (an? )?(legal|valid|allowed|permitted)|(occupied|taken|is full)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Crash:
    level: Level
    cause: str
    """Crashes with one cause are duplicates."""
    summary: str
    traceback: str
    kind: str = "env_error"


def short_source(source: Source) -> str:
    return str(source).rpartition("site-packages/")[2]


def crash_in(run: Recording, vouched: bool = False) -> Crash | None:
    """The crash that ended it, if all that led there was on offer. `vouched` says that it is a good run."""
    last = run.steps[-1]
    if (error := last.error) is None or error.kind not in ("crash", "timeout") or last.grader_failed:
        return None
    if not vouched and not is_valid_use(run, last):
        return None
    what = f"`{last.action.label}`" if last.action else "The reset"
    verb = "times out" if error.kind == "timeout" else "crashes"
    cause, summary = _described(run, what, verb, error)
    if not vouched and last.action and not last.action.finish and _forbids_the_move(run, error):
        return Crash("lead", cause, f"{summary} It may mean to forbid that move.", error.traceback)
    return Crash("proven", cause, summary, error.traceback)


def grader_crash_in(run: Recording) -> Crash | None:
    """The first failure of a grader, if all that led there was on offer."""
    step = next((step for step in run.steps if step.grader_failed), None)
    if step is None or not is_valid_use(run, step):
        return None
    name, error = next(((term.name, term.error) for term in step.terms if term.crashed), ("The grader", step.error))
    error = error or StepError("grader", "no score")
    if error.kind == "cancelled":  # It was given up on early.
        return None
    return Crash("proven", *_described(run, name, "fails", error), error.traceback, "grader_error")


def closing_crash(episode: Episode) -> Crash | None:
    """The crash of a closed episode's `close()`, unless an earlier crash may have left it half built."""
    run, error = episode.recording, episode.driver.close_error
    if error is None or ((last := run.steps[-1].error) and last.fatal):
        return None
    file = error.source.file if error.source else None
    # A framework's own clean-up may fail for reasons that are not the environment's.
    is_own = file is not None and not os.path.isabs(file) and "site-packages/" not in file
    return Crash("proven" if is_own else "lead", *_described(run, "`close()`", "crashes", error), error.traceback)


def _described(run: Recording, what: str, verb: str, error: StepError) -> tuple[str, str]:
    """The cause and the summary."""
    source = f" at {short_source(error.source)}" if error.source else ""
    place = place_of(run.session.scenario, run.session.seed)
    cause = f"{error.source or what} {error.message.partition(':')[0][:30]}"
    return cause, f"{what} {verb}{source}, on {place}: {error.message.rstrip('.')}."


def is_valid_use(run: Recording, last: Step) -> bool:
    taken = (step.index for step in run.steps[1 : last.index + 1] if step is last or not step.error)
    return all(_was_offered(run, index) for index in taken)


def _forbids_the_move(run: Recording, error: StepError) -> bool:
    """A game's one tool takes every move, legal just now or not, and its schema cannot say which are."""
    is_game = [tool.name for tool in run.description.tools] in (["step"], [])
    return is_game and bool(_FORBIDS.search(error.message) and _RAISED_ON_PURPOSE.search(error.traceback))


def _was_offered(run: Recording, index: int) -> bool:
    action = run.steps[index].action
    if action is None or action.op is not None or (action.say is not None and not run.description.accepts_text):
        return False
    if breaks_reply_schema(run.description, action):
        return False
    tools, legal = {tool.name: tool for tool in run.tools_at(index - 1)}, legal_actions(run, index - 1)
    return all(
        call.tool in tools
        and call.raw is None
        and fits(call.args, tools[call.tool].input_schema)
        and (legal is None or next(iter(call.args.values()), None) in legal)
        for call in action.calls
    )


def breaks_reply_schema(description: Description, action: Action | None) -> bool:
    """Whether no model could have sent it. Finishing counts as an empty reply, which is not JSON."""
    if description.reply_schema is None or action is None or action.op is not None:
        return False
    if action.calls:
        return not description.tools
    reply = json_or(action.say or "", MISSING)
    return reply is MISSING or not fits(reply, description.reply_schema)


def fits(value: Json, schema: Schema) -> bool:
    from jsonschema import Draft202012Validator
    from referencing import Registry

    try:
        # With an empty registry, a `$ref` to an address is never fetched.
        return bool(Draft202012Validator(schema, registry=Registry()).is_valid(value))
    except Exception:  # The schema is the environment's, and a broken one offers nothing.
        return False
