"""Options that several commands share. Imports little, since `--help` loads it."""

from __future__ import annotations

import contextlib
import functools
import math
import os
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from workbench.cli.output import note
from workbench.model.json_text import json_or
from workbench.model.limits import SCRIPT
from workbench.model.text import counted, decode_text, read_bytes, read_stream, visible
from workbench.model.values import tag_numbers

if TYPE_CHECKING:
    from workbench.jobs.options import JobOptions
    from workbench.model.action_text import ScriptLine
    from workbench.model.session import Recording
    from workbench.model.target import Options
    from workbench.play.open_target import OpenTarget
    from workbench.store.sessions import Store

Command = Callable[..., Any]


def _remember_json(context: click.Context, _: click.Parameter, value: bool) -> bool:
    context.meta["json"] = value
    return value


def a_number(context: click.Context, _: click.Parameter, value: float | None) -> float | None:
    if value is not None and math.isnan(value):  # NaN passes any range check.
        raise click.BadParameter("give a number.")
    return value


def one_format(as_json: bool, as_markdown: bool) -> None:
    if as_json and as_markdown:
        raise click.UsageError("Choose one of --json and --markdown.")


def _positive(context: click.Context, _: click.Parameter, value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise click.BadParameter("give a number above zero.")
    return value


count_option = functools.partial(click.option, type=click.IntRange(min=1), metavar="N")
index_option = functools.partial(click.option, type=click.IntRange(min=0), metavar="N")
seconds_option = functools.partial(click.option, type=float, callback=_positive, metavar="SECONDS")
amount_option = functools.partial(click.option, type=float, callback=_positive, metavar="X")
score_option = functools.partial(click.option, type=float, callback=a_number, metavar="X")
file_option = functools.partial(click.option, type=click.Path(path_type=Path), metavar="FILE")

json_option = click.option(
    "--json", "as_json", is_flag=True, callback=_remember_json, help="Print one JSON document on standard output."
)
jobs_option = count_option("--jobs", help="How many jobs to run at once. Default: one per core.")
markdown_option = click.option("--markdown", "as_markdown", is_flag=True, help="Print Markdown, for a pull request.")
ask_judges_option = click.option(
    "--ask-judges",
    is_flag=True,
    help="Call a judge's model when no stored reply matches, and let the environment call models itself.",
)
success_option = score_option(
    "--success", help="The lowest return that counts as a success. Default: the full reward, if it is known."
)
seed_option = index_option("--seed", default=0, help="The seed for the reset. Default: 0.")


def budget_option(default: float | None, what: str, if_none: str = "no limit") -> Callable[[Command], Command]:
    return click.option(
        "--budget",
        type=click.FloatRange(min=0, min_open=True),
        default=default,
        callback=a_number,
        metavar="SECONDS",
        help=f"{what} Default: {if_none if default is None else f'{default:g}'}.",
    )


def ray_options(command: Command) -> Command:
    """Adds `ray` and `resume`."""
    ray = click.option("--ray", metavar="ADDRESS", help="Run the jobs on this Ray cluster: HOST:PORT, or auto.")
    resume = click.option(
        "--resume", is_flag=True, help="Skip the jobs that an interrupted run finished on the same code."
    )
    return ray(resume(command))


@contextlib.contextmanager
def running_jobs(jobs: int | None, ray: str | None, resume: bool, subject: object) -> Iterator[JobOptions]:
    """Job options with a journal for --resume. The journal is removed if the block finishes the run."""
    from workbench.jobs.journal import Journal
    from workbench.jobs.options import JobOptions
    from workbench.targets.workspace import Workspace

    with Journal((click.get_current_context().command.name, Workspace.find().root, subject), resume) as journal:
        yield JobOptions(jobs, ray, journal)
    if resume:
        note(f"Resumed, with {counted(journal.reused, 'job')} already done.")


def start_options(command: Command) -> Command:
    """Adds `scenario` and `seed`."""
    scenario = click.option("--scenario", metavar="ID", help="The scenario to play. Default: the first.")
    return scenario(seed_option(command))


def key_values(context: click.Context, _: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Any]:
    arguments = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not key or not equals:
            raise click.BadParameter(f"'{pair}' is not KEY=VALUE.")
        arguments[key] = json_or({"True": "true", "False": "false", "None": "null"}.get(text, text), text)
    return arguments


def _headers(context: click.Context, _: click.Parameter, lines: tuple[str, ...]) -> dict[str, str]:
    if not all(re.match(r"[\w-]+ *[:=]", line) for line in lines):
        raise click.BadParameter("write it as 'NAME: VALUE'.")
    return {name.strip(): value.strip() for name, value in (re.split("[:=]", line, maxsplit=1) for line in lines)}


def _confirm(question: str) -> bool:
    return click.confirm(f"{visible(question)} Go on?", err=True)


def _choose(question: str, choices: list[str]) -> str:
    click.echo(visible("\n".join([question, *(f"{n:>3}  {each}" for n, each in enumerate(choices, 1))])), err=True)
    return choices[int(click.prompt("Which one", type=click.IntRange(1, len(choices)), err=True)) - 1]


def interpreter_options(command: Command) -> Command:
    """Adds `python`, `requirements` and `sandbox`."""
    python = click.option("--python", metavar="PATH", help="Run the environment or grader in this interpreter.")
    requirements = click.option(
        "--with",
        "requirements",
        multiple=True,
        metavar="REQUIREMENT",
        help="Build an interpreter that has this package.",
    )
    sandbox = click.option(
        "--sandbox", metavar="bubblewrap", help="Run in a sandbox, with no network and no home folder."
    )
    return python(requirements(sandbox(command)))


def target_options(command: Command) -> Command:
    """Adds `options`, and `--yes`, which `open_session` reads."""

    @click.option(
        "--arg",
        "args",
        multiple=True,
        metavar="KEY=VALUE",
        callback=key_values,
        help="An argument for the environment's constructor. VALUE may be JSON, or ${NAME} to read a variable.",
    )
    @click.option("--data", metavar="FILE", help="The rows to play reward functions or a grader on.")
    @click.option(
        "--base", metavar="FOLDER", help="Run a Harbor task on bubblewrap, with this root file system for its image."
    )
    @click.option(
        "--header",
        "headers",
        multiple=True,
        metavar="'NAME: VALUE'",
        callback=_headers,
        help="An HTTP header to send to the environment's server. Write a secret as ${VARIABLE}.",
    )
    @interpreter_options
    @click.option("--launch", metavar="COMMAND", help="Run the environment through a command, such as 'ssh HOST'.")
    @seconds_option("--timeout", help="The time limit for a step. Default: 60.")
    @click.option(
        "--yes",
        is_flag=True,
        help="Agree in advance to replay against a server, and to run or install code.",
    )
    @functools.wraps(command)
    def with_options(
        args: dict[str, Any],
        data: str | None,
        base: str | None,
        python: str | None,
        requirements: tuple[str, ...],
        timeout: float | None,
        yes: bool,
        headers: dict[str, str],
        sandbox: str | None,
        launch: str | None,
        **rest: Any,
    ) -> Any:
        from workbench.model.target import Options
        from workbench.targets import consent
        from workbench.targets.choosing import SeveralEnvironments

        click.get_current_context().meta["consent"] = yes
        consent.answer_with((lambda question: True) if yes else _confirm if sys.stdin.isatty() else None)
        if data is not None:  # A session or a task would look for a relative path beside its target.
            args = args | {"data": os.path.abspath(data) if os.path.isfile(data) and not launch else data}
        if base is not None:
            args = args | {"base": base if launch or "${" in base else os.path.abspath(os.path.expanduser(base))}
        options = Options(tag_numbers(args), python, requirements, timeout, headers, sandbox, launch)
        consent.note_typed(options)
        try:
            return command(options=options, **rest)
        except SeveralEnvironments as several:
            if yes or not (sys.stdin.isatty() and sys.stderr.isatty()):
                raise
            several.choose(_choose(several.question, several.targets))
        return command(options=options, **rest)

    return with_options


def has_consent() -> bool:
    return bool(click.get_current_context().meta.get("consent"))


def _for_this_command(opened: OpenTarget) -> OpenTarget:
    opened.progress = note
    return click.get_current_context().with_resource(opened)


def open_target(target: str, options: Options) -> OpenTarget:
    """Opens the target, and closes it when the command ends."""
    from workbench.play.open_target import OpenTarget
    from workbench.targets.workspace import Workspace

    opened = _for_this_command(OpenTarget(Workspace.find(), target, options))
    opened.warm_up()
    return opened


def open_store() -> Store:
    from workbench.store.sessions import Store
    from workbench.targets.workspace import Workspace

    store = Store(Workspace.find().database)
    click.get_current_context().call_on_close(store.close)
    return store


def open_session(prefix: str, options: Options) -> tuple[OpenTarget, Recording]:
    """A stored session with its target, asking first if the session was imported."""
    from workbench.play.open_target import OpenTarget
    from workbench.targets.workspace import Workspace

    store = open_store()
    recording = store.load(prefix)
    opened = OpenTarget.for_session(Workspace.find(), recording.session, options, store=store)
    return _for_this_command(opened), recording


def load_script(name: str) -> tuple[list[ScriptLine], str]:
    """The lines of a script file, or of standard input for `-`, and what to call it in messages."""
    from workbench.model.action_text import read_script

    label = "standard input" if name == "-" else name
    data = read_stream(sys.stdin.buffer, label, SCRIPT) if name == "-" else read_bytes(Path(name), SCRIPT)
    return read_script(decode_text(data, label), label), label
