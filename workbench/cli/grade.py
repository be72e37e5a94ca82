from __future__ import annotations

import functools
import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from workbench.cli.models import JUDGE_JOBS, endpoint_options
from workbench.cli.options import (
    Command,
    file_option,
    interpreter_options,
    jobs_option,
    json_option,
    open_store,
    seconds_option,
)
from workbench.cli.output import indented, note, print_json, say, with_progress
from workbench.model.values import show_number

if TYPE_CHECKING:
    from workbench.llm.endpoint import Endpoint
    from workbench.model.session import Grade

_FILES_OWN_MODEL = "that the grader names"
_ENDPOINT_OPTIONS = ("base_url", "key_variable", "sampling", "model_timeout")


def _model_is_optional(command: Command) -> Command:
    """A grader names its own model, so the endpoint's other options stand without --model."""

    @functools.wraps(command)
    def with_model(model: str | None, **rest: Any) -> Any:
        if model is None and any(rest[name] for name in _ENDPOINT_OPTIONS):
            model = _FILES_OWN_MODEL
        return command(model=model, **rest)

    return with_model


def _item(context: click.Context, _: click.Parameter, text: str | None) -> dict[str, Any] | None:
    example = """such as '{"answer": "12"}'"""
    try:
        item = None if text is None else json.loads(text)
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"{error}. Give a JSON object, {example}.") from None
    if text is not None and not isinstance(item, dict):
        raise click.BadParameter(f"give a JSON object, {example}.")
    return item


@click.command("grade")
@click.argument("sessions", nargs=-1, required=True)
@file_option("--grader", "path", required=True, help="The grader's JSON file.")
@click.option(
    "--item",
    metavar="JSON",
    callback=_item,
    help="The JSON that the grader reads as `item`. Default: the scenario's row.",
)
@_model_is_optional
@endpoint_options
@click.option("--again", is_flag=True, help="Ask the model again, even if its reply is stored.")
@interpreter_options
@seconds_option("--timeout", help="The time limit for a python grader. Default: 120.")
@click.option("--yes", is_flag=True, help="Agree in advance to open an imported session's environment to read its row.")
@jobs_option
@json_option
def command(
    sessions: tuple[str, ...],
    path: Path,
    item: dict[str, Any] | None,
    endpoint: Endpoint | None,
    again: bool,
    yes: bool,
    jobs: int | None,
    as_json: bool,
    **where: Any,
) -> None:
    """Score sessions locally with an OpenAI RFT grader file. --model replaces the models that the file names."""
    from workbench.agents.graders import Asking, FileGrader
    from workbench.jobs.threads import fan_out
    from workbench.model.target import Options
    from workbench.targets import consent
    from workbench.targets.workspace import Workspace

    consent.answer_with((lambda question: True) if yes else None)
    consent.note_typed(options := Options(**where))
    asking = Asking(again=again)
    if endpoint is not None:
        chosen = None if endpoint.model == _FILES_OWN_MODEL else endpoint.model
        asking = Asking(lambda model: replace(endpoint, model=model), chosen, endpoint.sampling, again)
    store = open_store()
    with FileGrader(Workspace.find(), store, path, options, asking) as grader:
        grader.progress = note
        ids = list(dict.fromkeys(store.session(prefix).id for prefix in sessions))
        threads = jobs or (JUDGE_JOBS if grader.asks_models else None)
        scored = fan_out(lambda session: grader.grade(store.load(session), item), ids, threads)
        grades = list(with_progress(scored, len(ids), "Grading"))
    if as_json:
        print_json({"grades": [grade.to_json() for grade in grades]})
    for grade in () if as_json else grades:
        _print(grade)
    click.get_current_context().exit(int(any(grade.outcome != "graded" for grade in grades)))


def _print(grade: Grade) -> None:
    from workbench.model.step import Term

    say(f"{grade.session}  {show_number(grade.reward)}  {grade.grader}", grade.outcome)
    for term in map(Term.from_json, grade.terms):
        score = f"{show_number(term.score)} × {term.weight:g}" if term.status == "ok" else term.status.replace("_", " ")
        indented(f"{term.name} {score}{': ' * bool(term.reason)}{term.reason}")
        if reply := grade.detail.get("replies", {}).get(term.name):
            indented(f"reply: {reply['raw']}", dim=True)
        if term.error:
            indented(term.error.traceback, dim=True)
