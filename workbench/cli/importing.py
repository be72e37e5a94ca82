"""What `sessions import` does and prints."""

from __future__ import annotations

import signal
import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from workbench.cli.options import open_store, open_target
from workbench.cli.output import indented, note, print_json, say, show_status, with_progress
from workbench.formats.importing import Import, import_paths
from workbench.formats.rollouts.recovery import Recovery, recover
from workbench.model.cancellation import cancellable
from workbench.model.errors import WorkbenchError
from workbench.model.target import Options
from workbench.model.text import clip, counted
from workbench.model.values import show_number
from workbench.store.sessions import Store

_MOST_LISTED = 20


def run_import(
    paths: Sequence[Path],
    run: str | None,
    target: str | None,
    options: Options,
    scenario: str | None,
    seed: int | None,
    jobs: int | None,
    as_json: bool,
) -> int:
    """Returns the exit code."""
    opened = None if target is None else open_target(target, options)
    store = open_store()
    done = _import_until_stopped(store, paths, run)
    show_status()
    for problem in done.problems:
        note(str(problem))
    for line in done.notes:
        note(line)
    if done.interrupted:
        note(done.summary)
    elif not as_json:
        _print_import(store, done, listing=opened is None)
    recovered: list[Recovery] = []
    if opened is not None and not done.interrupted:
        try:
            results = recover(opened, done.sessions, scenario, seed, jobs)
        except WorkbenchError:
            note("The sessions are imported, and were not replayed.")
            raise
        recovered = list(with_progress(results, len(done.sessions), "Replaying"))
    if as_json:
        document = {"imported": done.added, "already_present": done.present, "passed_over": done.passed_over}
        document["runs"] = list(done.runs)
        replays = [each.to_json() for each in recovered]
        print_json({**document, "problems": list(map(asdict, done.problems)), "replays": replays})
    elif recovered:
        _print_replays(recovered)
    if done.interrupted:
        return 130
    code = max([2 if done.problems else 0, *(each.exit_code for each in recovered)])
    if opened is not None and code == 0 and not any(each.checked for each in recovered):
        note("Nothing was checked: every rollout was skipped, has nothing to compare, or crashes the grader.")
        return 3
    return code


def _import_until_stopped(store: Store, paths: Sequence[Path], run: str | None) -> Import:
    """A signal stops it between two commits, so that the count is that of the library."""
    stop = threading.Event()
    usual = {each: signal.signal(each, lambda *_: stop.set()) for each in (signal.SIGINT, signal.SIGTERM)}
    try:
        with cancellable(stop):
            return import_paths(store, paths, lambda so_far: show_status(so_far.summary), run)
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)


def _print_import(store: Store, done: Import, listing: bool) -> None:
    first = (done.added or done.present)[:_MOST_LISTED] if listing else []
    listed, total = list(map(store.session, first)), len(done.added) or len(done.present)
    for session in listed:
        facts = (f"return {show_number(session.reward)}", counted(session.step_count, "step"), session.note[:60])
        say(" · ".join(filter(None, (session.id, *facts))), session.outcome.ljust(12))
    if listed and total > len(listed):
        say(f"and {total - len(listed):,} more: workbench sessions list", dim=True)
    if done.passed_over:
        more = len(done.passed_over) - _MOST_LISTED
        names = ", ".join(done.passed_over[:_MOST_LISTED]) + (f" and {more:,} more" if more > 0 else "")
        say(f"No rollouts in: {names}", dim=True)
    if done.runs:
        apart = " To keep a copy as another run, add --run NAME." * (not done.added)
        say(f"Run: {clip(', '.join(done.runs), 200)}.{apart}", dim=True)
    say(done.summary)


def _print_replays(recovered: list[Recovery]) -> None:
    for each in recovered:
        result = each.result
        if result.verdict != "same" or len(recovered) <= _MOST_LISTED:
            rewards = f"return {show_number(result.session.reward)} → {show_number(result.reward)}"
            facts = (each.scenario and f"scenario {each.scenario}", each.replay and rewards, result.session.note[:60])
            name = f"{result.session.id} → {each.replay}" if each.replay else result.session.id
            say(" · ".join(filter(None, (name, *facts))), result.verdict.ljust(14))
            indented("\n".join(result.lines))
    verdicts = Counter(each.result.verdict for each in recovered)
    say("Replays: " + ", ".join(f"{count:,} {verdict}" for verdict, count in verdicts.items()) + ".")
    stored = sorted((each for each in recovered if each.replay), key=lambda each: each.result.verdict == "same")
    if stored:
        first = stored[0].result.first_difference
        step = max(0, first.step - 1) if first else 0
        say(f"Take over: workbench play --session {stored[0].replay} --step {step}", dim=True)
