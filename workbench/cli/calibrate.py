from __future__ import annotations

from typing import TYPE_CHECKING

import click

from workbench.cli.models import JUDGE_JOBS, judge_options
from workbench.cli.options import a_number, json_option, open_store

if TYPE_CHECKING:
    from workbench.agents.calibration import Calibration
    from workbench.agents.judges import Judge
    from workbench.agents.sensitivity import Sensitivity

_JUDGES_THRESHOLD = 0.5


@click.command("calibrate")
@click.argument("target", required=False)
@click.option("--grader", metavar="NAME", help="Its stored grades; `environment` is regrade's. Default: the reward.")
@click.option(
    "--threshold",
    type=float,
    callback=a_number,
    metavar="X",
    help="The least score that passes. Default: full reward, or 0.5.",
)
@click.option("--labels", "by", type=click.Choice(["person", "model"]), help="Use only these labels.")
@click.option("--no-trials", is_flag=True, help="With --model: leave out the trials of order, length and a note.")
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
    from dataclasses import asdict

    from workbench.agents import calibration
    from workbench.agents.judges import Exhibit
    from workbench.agents.labels import labels
    from workbench.agents.sensitivity import sensitivities
    from workbench.cli.output import print_json, with_progress
    from workbench.drivers.workspace import Workspace
    from workbench.model.errors import InputError
    from workbench.play.bench import Bench
    from workbench.play.fanout import fan_out
    from workbench.play.regrade import sessions_of

    if judge is not None and grader is not None:
        raise click.UsageError("Give --grader or --model, not both.")
    store = open_store()
    given = labels(store, by)
    every = map(store.session, given) if target is None else sessions_of(Bench(Workspace.find(), target, store=store))
    sessions = [each for each in every if each.id in given]
    if not sessions:
        hint = "Press L on the Sessions page, or run: workbench sessions label ID good"
        raise InputError(f"No session{f' of {target}' if target else ''} has such a label.", hint)
    if threshold is None and judge is None and grader in (None, "environment"):
        full = {store.load(each.id).description.full_reward for each in {s.target: s for s in sessions}.values()}
        if len(full) > 1:
            raise InputError("These environments' full rewards differ.", "Name one target, or give --threshold.")
        threshold = full.pop()
    threshold = _JUDGES_THRESHOLD if threshold is None else threshold
    trials = []
    if judge is None:
        scores = calibration.stored_scores(store, grader) if grader else calibration.recorded_scores(sessions)
    else:
        exhibits = [Exhibit.of(store.load(each.id)) for each in sessions]
        grades = with_progress(fan_out(judge.score, exhibits, JUDGE_JOBS), len(exhibits), "Judging")
        scores = {grade.session: grade.reward for grade in grades}
        trials = [] if no_trials else sensitivities(judge, exhibits, scores, threshold, JUDGE_JOBS)
    name = judge.name if judge else grader or "the recorded reward"
    result = calibration.calibrate(name, {each.id: given[each.id] for each in sessions}, scores, threshold)
    if as_json:
        print_json({**asdict(result), "trials": list(map(asdict, trials))})
    else:
        _print(result, trials)
    click.get_current_context().exit(int(bool(result.unscored and judge)))


def _print(result: Calibration, trials: list[Sensitivity]) -> None:
    from workbench.agents.statistics import shown
    from workbench.cli.output import indented, say, table
    from workbench.model.values import show_number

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
