from __future__ import annotations

from typing import TYPE_CHECKING

import click

from workbench.cli.models import JUDGE_JOBS, judge_options
from workbench.cli.options import json_option, open_store
from workbench.cli.output import print_json, with_progress

if TYPE_CHECKING:
    from workbench.agents.judges import Judge


@click.command("judge")
@click.argument("sessions", nargs=-1, required=True)
@click.option("--rank", is_flag=True, help="Score the sessions against each other, in one request.")
@click.option("--branches", is_flag=True, help="Rank each session together with all of its branches.")
@judge_options
@json_option
def command(sessions: tuple[str, ...], rank: bool, branches: bool, judge: Judge | None, as_json: bool) -> None:
    """Have a model score sessions against a rubric. Its replies are stored and reused."""
    from workbench.agents.judges import Transcript
    from workbench.cli.transcript import print_grade
    from workbench.jobs.threads import fan_out

    if judge is None:
        raise click.UsageError("Name the judge with --model NAME.")
    store = open_store()
    ids = list(dict.fromkeys(store.session(prefix).id for prefix in sessions))

    def transcript(session: str) -> Transcript:
        return Transcript.of(store.load(session))

    if rank or branches:
        trees = (tuple(each.id for each in store.family(session)) for session in ids)
        groups = dict.fromkeys(trees) if branches else [ids]
        grades = [grade for group in groups for grade in judge.rank(list(map(transcript, group)))]
    else:
        scored = fan_out(lambda session: judge.score(transcript(session)), ids, JUDGE_JOBS)
        grades = list(with_progress(scored, len(ids), "Judging"))
    if as_json:
        print_json({"grades": [grade.to_json() for grade in grades]})
    for grade, following in zip(grades, [*grades[1:], None], strict=True) if not as_json else ():
        shares_reply = grade.group is not None and following is not None and following.group == grade.group
        print_grade(grade, grade.session, with_reply=not shares_reply)
    click.get_current_context().exit(int(any(grade.reward is None for grade in grades)))
