"""Options that several commands share. Imports little, since `--help` loads it."""

from __future__ import annotations

import contextlib
import functools
import json
import math
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from workbench.model.action_text import ScriptLine
    from workbench.model.session import Recording
    from workbench.model.target import Options
    from workbench.play.bench import Bench
    from workbench.play.crew.spread import Spread
    from workbench.store.sessions import Store

Command = Callable[..., Any]


def _remember_json(context: click.Context, _: click.Parameter, value: bool) -> bool:
    context.meta["json"] = value
    return value


def a_number(context: click.Context, _: click.Parameter, value: float | None) -> float | None:
    if value is not None and math.isnan(value):  # It passes any range.
        raise click.BadParameter("give a number.")
    return value


def one_format(as_json: bool, as_markdown: bool) -> None:
    if as_json and as_markdown:
        raise click.UsageError("Choose one of --json and --markdown.")


json_option = click.option(
    "--json", "as_json", is_flag=True, callback=_remember_json, help="Print one JSON document on standard output."
)
jobs_option = click.option(
    "--jobs", type=click.IntRange(min=1), metavar="N", help="How many to run at once. Default: one per core."
)
markdown_option = click.option("--markdown", "as_markdown", is_flag=True, help="Print Markdown, for a pull request.")
ask_judges_option = click.option(
    "--ask-judges", is_flag=True, help="Call a judge's model, at $OPENAI_BASE_URL, where no stored reply fits."
)
success_option = click.option(
    "--success",
    type=float,
    callback=a_number,
    metavar="X",
    help="The least return that is a success. Default: the positive weights' sum.",
)
seed_option = click.option(
    "--seed", type=click.IntRange(min=0), default=0, metavar="N", help="The reset's seed. Default: 0."
)


def ray_options(command: Command) -> Command:
    """Adds `ray` and `resume`."""
    ray = click.option("--ray", metavar="ADDRESS", help="Run the jobs on this Ray cluster: HOST:PORT, or auto.")
    resume = click.option("--resume", is_flag=True, help="Keep what an interrupted run finished on the same code.")
    return ray(resume(command))


@contextlib.contextmanager
def spreading(jobs: int | None, ray: str | None, resume: bool, subject: object) -> Iterator[Spread]:
    """With the journal of this command on that subject, which is removed if the block finishes the run."""
    from workbench.cli.output import note
    from workbench.drivers.workspace import Workspace
    from workbench.model.text import counted
    from workbench.play.crew.journal import Journal
    from workbench.play.crew.spread import Spread

    with Journal((click.get_current_context().command.name, Workspace.find().root, subject), resume) as journal:
        yield Spread(jobs, ray, journal)
    if resume:
        note(f"Resumed, with {counted(journal.reused, 'job')} already done.")


def start_options(command: Command) -> Command:
    """Adds `scenario` and `seed`."""
    scenario = click.option("--scenario", metavar="ID", help="Which of the environment's problems. Default: the first.")
    return scenario(seed_option(command))


def key_values(context: click.Context, _: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Any]:
    arguments = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not key or not equals:
            raise click.BadParameter(f"'{pair}' is not KEY=VALUE.")
        try:
            arguments[key] = json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
        except ValueError:
            arguments[key] = text
    return arguments


def _headers(context: click.Context, _: click.Parameter, lines: tuple[str, ...]) -> dict[str, str]:
    if not all(re.match(r"[\w-]+ *[:=]", line) for line in lines):
        raise click.BadParameter("write it as 'NAME: VALUE'.")
    return {name.strip(): value.strip() for name, value in (re.split("[:=]", line, maxsplit=1) for line in lines)}


def _confirm(question: str) -> bool:
    from workbench.model.text import visible

    return click.confirm(f"{visible(question)} Go on?", err=True)


def positive(context: click.Context, _: click.Parameter, value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise click.BadParameter("give a number above zero.")
    return value


def target_options(command: Command) -> Command:
    """Adds `options`, and `--yes`, which `open_session` reads."""

    @click.option(
        "--arg",
        "args",
        multiple=True,
        metavar="KEY=VALUE",
        callback=key_values,
        help="An argument for the constructor. JSON values are understood, and ${NAME} is that variable.",
    )
    @click.option(
        "--header",
        "headers",
        multiple=True,
        metavar="'NAME: VALUE'",
        callback=_headers,
        help="A header for a server. Write its secret as ${VARIABLE}.",
    )
    @click.option("--python", metavar="PATH", help="Run the environment in this interpreter.")
    @click.option(
        "--with", "requirements", multiple=True, metavar="REQUIREMENT", help="Build and cache an interpreter with this."
    )
    @click.option("--sandbox", metavar="bubblewrap", help="Run it with a read-only system, no network and no home.")
    @click.option("--launch", metavar="COMMAND", help="Start the worker through this, such as 'ssh HOST'.")
    @click.option(
        "--timeout", type=float, callback=positive, metavar="SECONDS", help="The limit for one step. Default: 60."
    )
    @click.option(
        "--yes",
        is_flag=True,
        help="Consent in advance: to replay against a server, and to run or install code.",
    )
    @functools.wraps(command)
    def with_options(
        args: dict[str, Any],
        python: str | None,
        requirements: tuple[str, ...],
        timeout: float | None,
        yes: bool,
        headers: dict[str, str],
        sandbox: str | None,
        launch: str | None,
        **rest: Any,
    ) -> Any:
        from workbench.drivers import consent
        from workbench.model.target import Options
        from workbench.model.values import tag_numbers

        click.get_current_context().meta["consent"] = yes
        consent.answer_with((lambda question: True) if yes else _confirm if sys.stdin.isatty() else None)
        options = Options(tag_numbers(args), python, requirements, timeout, headers, sandbox, launch)
        return command(options=options, **rest)

    return with_options


def has_consent() -> bool:
    return bool(click.get_current_context().meta.get("consent"))


def _for_this_command(bench: Bench) -> Bench:
    from workbench.cli.output import note

    bench.progress = note
    return click.get_current_context().with_resource(bench)


def open_target(target: str, options: Options) -> Bench:
    """A bench that is closed when the command ends."""
    from workbench.drivers.workspace import Workspace
    from workbench.play.bench import Bench

    bench = _for_this_command(Bench(Workspace.find(), target, options))
    bench.warm_up()
    return bench


def open_store() -> Store:
    from workbench.drivers.workspace import Workspace
    from workbench.store.sessions import Store

    store = Store(Workspace.find().database)
    click.get_current_context().call_on_close(store.close)
    return store


def open_session(prefix: str, options: Options) -> tuple[Bench, Recording]:
    """A stored session with its target, asking first if the session was imported."""
    from workbench.drivers.workspace import Workspace
    from workbench.play.bench import Bench

    store = open_store()
    recording = store.load(prefix)
    return _for_this_command(Bench.for_session(Workspace.find(), recording.session, options, store=store)), recording


def load_script(name: str) -> tuple[list[ScriptLine], str]:
    """The lines of a script file, or of standard input for `-`, and what to call it in messages."""
    from workbench.model.action_text import read_script
    from workbench.model.text import decode_text, read_text

    label = "standard input" if name == "-" else name
    text = decode_text(sys.stdin.buffer.read(), label) if name == "-" else read_text(Path(name))
    return read_script(text, label), label
