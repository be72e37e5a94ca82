"""Sessions and comparisons as text."""

from __future__ import annotations

from collections.abc import Iterator

import click

from workbench.cli.output import indented, indented_lines, say
from workbench.formats.conversation import conversation_text
from workbench.model.action_text import format_action
from workbench.model.session import Grade, Recording
from workbench.model.step import Step
from workbench.model.text import clip, counted, visible
from workbench.model.values import Json, brief, show_number
from workbench.reports.wording import heading_text, is_worth_a_line, result_text, term_text

_LONGEST_OBSERVATION = 1500
_MOST_CHANGES = 8


def print_heading(recording: Recording) -> None:
    session = recording.session
    say(f"session {session.id} · {heading_text(session)}")
    if session.parent:
        say(f"{session.origin} of {session.parent} at step {session.fork_step}", dim=True)
    if session.previous:
        say(f"played after {session.previous} on the same instance", dim=True)
    if session.note or session.tags:
        say(" ".join([session.note, *(f"#{tag}" for tag in session.tags)]).strip())


def print_step(recording: Recording, step: Step) -> None:
    click.echo("\n".join(_step_lines(recording, step)))


def _step_lines(recording: Recording, step: Step) -> Iterator[str]:
    tools, operations = recording.tools_at(max(0, step.index - 1)), recording.description.operations
    action = "reset" if step.action is None else clip(format_action(step.action, tools, operations), 200)
    yield visible(f"{step.index:>2}  {action}" + (f"   {show_number(step.reward, signed=True)}" if step.reward else ""))
    if step.observation is not None:
        if step.seat is not None:
            yield from indented_lines(f"to seat {step.seat}:", dim=True)
        yield from indented_lines(observation_text(step.observation, _LONGEST_OBSERVATION))
    for change in step.changes[:_MOST_CHANGES]:
        yield from indented_lines(f"{change.path}: {brief(change.old, 40)} → {brief(change.new, 40)}", dim=True)
    if len(step.changes) > _MOST_CHANGES:
        yield from indented_lines(f"and {counted(len(step.changes) - _MOST_CHANGES, 'more change')}", dim=True)
    for term in step.terms:
        if is_worth_a_line(recording, term):
            yield from indented_lines(term_text(term))
    for breach in step.breaches or ():
        yield from indented_lines(f"broken contract: {breach.message}")
    if step.log:
        yield from indented_lines(clip(step.log, _LONGEST_OBSERVATION), dim=True)
    if error := step.error:
        yield from indented_lines(error.traceback)
        is_told = error.traceback or step.observation is not None or error.message in (t.reason for t in step.terms)
        if error.kind == "timeout" or not is_told:
            yield from indented_lines(error.message)


def observation_text(observation: Json, limit: int) -> str:
    text = observation if isinstance(observation, str) else conversation_text(observation)
    return brief(observation, limit) if text is None else clip(text, limit)


def print_result(recording: Recording) -> None:
    say(f"· {result_text(recording)}", recording.session.outcome)


def print_grades(grades: list[Grade]) -> None:
    """The newest of each grader."""
    from workbench.targets.workspace import Workspace
    from workbench.tasks.today import grade_title, rewards_today

    today = rewards_today(Workspace.find()) if grades else {}
    for grade in {each.grader: each for each in grades}.values():
        print_grade(grade, grade_title(grade, today.get(grade.session)))


def print_grade(grade: Grade, title: str, with_reply: bool = True) -> None:
    """A judge's raw reply stands beside the score that was read from it."""
    detail = grade.detail if isinstance(grade.detail, dict) else {}
    remark = detail.get("error") or detail.get("reason") or (f"by a {detail['by']}" if "by" in detail else "")
    say(f"{title}  {show_number(grade.reward)}  {remark}".rstrip(), grade.outcome)
    if with_reply and detail.get("raw") is not None:
        indented(f"reply: {detail['raw']}", dim=True)
