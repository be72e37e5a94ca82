from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from workbench.cli.models import JUDGE_JOBS, judge_options
from workbench.cli.options import json_option, open_store, score_option
from workbench.cli.output import indented, note, print_json, say, table, with_progress
from workbench.model.errors import InputError
from workbench.model.values import show_number

if TYPE_CHECKING:
    from workbench.agents.calibration import Calibration
    from workbench.agents.judges import Judge
    from workbench.agents.sensitivity import Sensitivity


@click.command("calibrate")
@click.argument("target", required=False)
@click.option(
    "--grader",
    metavar="NAME",
    help="Use this grader's stored grades, or `environment` for those of regrade. Default: the recorded reward.",
)
@score_option("--threshold", help="The lowest score that passes. Default: the full reward, or 0.5 for a grader.")
@click.option(
    "--labels",
    "by",
    type=click.Choice(["person", "model"]),
    help="Use only the labels that a person gave, or that a model gave.",
)
@click.option(
    "--no-trials", is_flag=True, help="With --model, skip the tests for bias from order, length and a planted note."
)
@judge_options
@json_option
def command(
    target: str | None,
    grader: str | None,
    threshold: float | None,
    by: str | None,
    no_trials: bool,
    judge: Judge | None,
    as_json: bool,
) -> None:
    """Compare a reward, a grader or a judge with your good and bad labels."""
    from workbench.agents import calibration
    from workbench.agents.judges import Transcript
    from workbench.agents.labels import labels
    from workbench.agents.scores import JUDGES_THRESHOLD, recorded_scores, stored_scores
    from workbench.agents.sensitivity import sensitivities
    from workbench.jobs.threads import fan_out
    from workbench.play.open_target import OpenTarget
    from workbench.play.stored_sessions import sessions_of
    from workbench.targets.workspace import Workspace

    if judge is not None and grader is not None:
        raise click.UsageError("Give --grader or --model, not both.")
    workspace, store = Workspace.find(), open_store()
    given = labels(store, by)
    every = map(store.session, given) if target is None else sessions_of(OpenTarget(workspace, target, store=store))
    sessions = [each for each in every if each.id in given]
    if not sessions:
        hint = "Press L on the Sessions page, or run: workbench sessions label ID good"
        raise InputError(f"No session{f' of {target}' if target else ''} has such a label.", hint)
    trials, notes = [], []
    if judge is None:
        found = (
            stored_scores(workspace, store, grader, sessions) if grader else recorded_scores(workspace, store, sessions)
        )
        scores, notes = found.by_session, found.notes
        threshold = found.default_threshold() if threshold is None else threshold
    else:
        threshold = JUDGES_THRESHOLD if threshold is None else threshold
        transcripts = [Transcript.of(store.load(each.id)) for each in sessions]
        grades = with_progress(fan_out(judge.score, transcripts, JUDGE_JOBS), len(transcripts), "Judging")
        scores = {grade.session: grade.reward for grade in grades}
        trials = [] if no_trials else sensitivities(judge, transcripts, scores, threshold, JUDGE_JOBS)
    name = judge.name if judge else grader or "the recorded reward"
    result = calibration.calibrate(name, {each.id: given[each.id] for each in sessions}, scores, threshold)
    if as_json:
        print_json({**asdict(result), "trials": list(map(asdict, trials)), "notes": notes})
    else:
        _print(result, trials)
        for line in notes:
            say(line)
    if nothing := len(result.unscored) == len(sessions):
        note(f"Nothing was compared: none of the labelled sessions has a score from {name}.")
    click.get_current_context().exit(int(nothing or bool(result.unscored and judge)))


def _print(result: Calibration, trials: list[Sensitivity]) -> None:
    from workbench.agents.statistics import shown

    for heading, cases in (
        ("False passes (labelled bad, yet passed)", result.false_passes),
        ("False failures (labelled good, yet failed)", result.false_failures),
        ("No score, and in no figure", result.unscored),
    ):
        say(f"{heading}: {len(cases)}")
        indented("\n".join(f"{case.session}  {show_number(case.score)}  {case.by}-labelled" for case in cases))
    say()
    rates = {"false pass rate": result.false_pass_rate, "precision": result.precision, "recall": result.recall}
    table(
        ("", "estimate (95%)"),
        [*((name, shown(each)) for name, each in rates.items()), ("kappa", shown(result.kappa, False))],
    )
    if trials:
        say()
        rows = ((t.trial, str(t.pairs), str(t.unscored), show_number(t.shift, True), shown(t.flips)) for t in trials)
        table(("trial", "pairs", "unscored", "mean shift", "verdict flips (95%)"), rows)
    counts = "{person} labelled by a person and {model} model-labelled".format(**result.labels)
    say(f"Of {result.grader}, passing at {show_number(result.threshold)} or more, on {counts}.", dim=True)
