"""Breaches of the framework's contract. Hosts note them on steps. This check plays what brings them out."""

from __future__ import annotations

import itertools
import re
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from workbench.audit.cases import Case, turns_of, used
from workbench.audit.check_context import CheckContext, Claim
from workbench.audit.registry import AuditCheck
from workbench.model import schema
from workbench.model.action import Action
from workbench.model.finding import Level
from workbench.model.offers import failure_in
from workbench.model.session import Recording
from workbench.model.step import Breach, Step, StepError
from workbench.model.text import clip
from workbench.model.values import Json, dumps
from workbench.play.crashes import is_valid_use, short_source
from workbench.play.episode import Episode
from workbench.play.generation import ActionMaker, legal_actions

_KIND = "broken_contract"
_LONGEST = 200
_STEPS = 800
_SECONDS = 1.0
_MOST_SHRUNK = 20
_MOST_COMPARED = 6
_FEWEST_CALLS = 3
_PYTHON_ERROR = re.compile(
    r"\b(Key|Type|Attribute|Name|Index|Import|ModuleNotFound|ZeroDivision|UnboundLocal|NotImplemented)Error\b"
    r"|has no attribute|is not defined|object is not \w+able|unexpected keyword argument|required positional argument"
    r"|No module named|^'\w+'$"
)


def _breach_in(run: Recording, rule: str) -> tuple[Step, Breach] | None:
    found = next(((step, each) for step in run.steps for each in step.breaches or () if each.rule == rule), None)
    return found if found and is_valid_use(run, found[0]) else None


def breaches(case: Case, run: Recording) -> Iterator[Claim]:
    """The breaches noted on its steps, if all that led there was on offer. The runner calls this on every episode."""
    for rule in dict.fromkeys(each.rule for step in run.steps for each in step.breaches or ()):
        if found := _breach_in(run, rule):
            claim = _claim(case, found[1], run, partial(_has_breach, rule))
            yield replace(claim, shrinks="steps") if found[0].index <= _MOST_SHRUNK else claim


def _has_breach(rule: str, run: Recording) -> bool:
    return _breach_in(run, rule) is not None


def _claim(case: Case, breach: Breach, run: Recording, holds: Callable[[Recording], bool]) -> Claim:
    level: Level = "proven" if breach.certain else "lead"
    return Claim(f"{breach.message} Seen on {case}.", run, holds, level, breach.rule, kind=_KIND)


@AuditCheck(_KIND, priority=35, cases_per_round=1, several_seats=True, seeds=1)
def check_contract(context: CheckContext) -> Iterator[Claim]:
    """Play whole episodes and sequences of resets, and hold them to the framework's rules."""
    case = context.case
    runs = list(context.generated)
    yield from _probed(case, max(runs, key=lambda run: len(run.steps)))
    runs += _whole_episodes(context)
    yield from _failing_tools(context, [*runs, *(used(each.recording) for each in case.good_runs)])
    yield from _offered_like_forbidden(context, runs)


def _whole_episodes(context: CheckContext) -> Iterator[Recording]:
    """Only a game's steps are cheap enough to go so far. Every other episode holds one move down."""
    case, left, deadline = context.case, _STEPS, time.monotonic() + _SECONDS
    if case.scenario is not None or [tool.name for tool in case.description.tools] != ["step"]:
        return

    def choose(maker: ActionMaker, held: Action | None, episode: Episode) -> Action | None:
        run = episode.recording
        if len(run.steps) > min(left, _LONGEST) or time.monotonic() > deadline:
            return None
        legal = legal_actions(run, len(run.steps) - 1)
        return held if held and (legal is None or _move(held) in legal) else maker.next(run)

    for number, held in enumerate(each for move in context.first_moves for each in (None, move)):
        yield (run := case.drive(partial(choose, ActionMaker(context.seed + number), held)))
        if (left := left - len(run.steps)) <= 0 or time.monotonic() > deadline:
            return


def _move(action: Action) -> Any:
    return next((value for call in action.calls for value in call.args.values()), None)


def _probed(case: Case, longest: Recording) -> Iterator[Claim]:
    if "neighbour" not in case.description.abilities:  # Then it does not run in the worker.
        return

    def probe(name: str, run: Recording) -> Any:
        start = {"scenario": case.scenario, "seed": case.seed, "actions": [each.to_json() for each in run.actions]}
        with case.runner.episodes(case.scenario, case.seed) as (episode,):
            return episode.driver.probe(name, start)

    def shows(name: str, rule: str, run: Recording) -> bool:
        return any(each["rule"] == rule for each in probe(name, run)["breaches"])

    for name, run in (("seeds", longest), ("framework", case.idle)):
        found = probe(name, run)
        played = [case.play(list(map(Action.from_json, actions))) for actions in found["episodes"]]
        for breach in map(Breach.from_json, found["breaches"]):
            # Where a session shows it, the runner has reported that already.
            if not any(_has_breach(breach.rule, each) for each in played):
                yield _claim(case, breach, run, partial(shows, name, breach.rule))
    yield from _after_reset(case, longest)


def _after_reset(case: Case, run: Recording) -> Iterator[Claim]:
    """What shows only when an instance goes on to its next episode."""

    def again(first: Recording) -> Recording | None:
        with case.runner.episodes(case.scenario, case.seed) as chain:
            for _ in range(2):
                for action in turns_of(first):
                    if not chain[-1].ended:
                        case.runner.send(chain[-1], action)
                if (error := chain[-1].recording.steps[-1].error) and error.fatal:
                    return None
                if len(chain) == 1:
                    chain.append(chain[-1].reset(case.scenario, case.seed))
            return chain[-1].recording

    def shows(rule: str, first: Recording) -> bool:
        return bool((second := again(first)) and _breach_in(second, rule))

    if second := again(run):
        for rule in {each.rule for step in second.steps for each in step.breaches or ()}:
            if (found := _breach_in(second, rule)) and not _breach_in(run, rule):
                step, breach = found
                message = f"When the episode is played again after a reset, at step {step.index}: {breach.message}"
                yield _claim(case, Breach(rule, message, breach.certain), run, partial(shows, rule))


def _tool_of(run: Recording, step: Step) -> str:
    """Where one tool does everything, the argument that chooses what it does is part of the name."""
    assert step.action is not None
    (call,), tools = step.action.calls, run.tools_at(step.index - 1)
    parts = tools[0].parameters.items() if len(tools) == 1 else ()
    chosen = (call.args.get(name) for name, part in parts if schema.choices(part, tools[0].input_schema))
    return " ".join([call.tool, *itertools.islice((each for each in chosen if isinstance(each, str)), 1)])


def _failing_tools(context: CheckContext, runs: list[Recording]) -> Iterator[Claim]:
    """Random calls are often refused with reason. So this needs an exception that no argument accounts for."""
    case, calls = context.case, defaultdict(list)
    for run in runs:
        for step in run.steps:
            if step.action and len(step.action.calls) == 1:
                calls[_tool_of(run, step)].append((run, step))

    def cause(run: Recording, step: Step) -> str | None:
        assert step.action is not None
        text, place = failure_in(step) or "", ""
        if "trace" in case.description.abilities:
            with case.runner.episodes(case.scenario, case.seed) as (episode,):
                episode.play(run.actions[: step.index - 1])
                caught = None if episode.ended else episode.driver.probe("caught", {"action": step.action.to_json()})
            if caught:
                error = StepError.from_json(caught)
                text, place = error.message, f" at {short_source(error.source)}" if error.source else ""
        sent = (str(value) for value in step.action.calls[0].args.values())
        names_an_argument = any(f"'{each}'" in text or text.endswith(f": {each}") for each in sent)
        if (place or _PYTHON_ERROR.search(text)) and not names_an_argument:
            return f"{clip(text, 160).rstrip('.')}{place}"
        return None

    for tool, made in calls.items():
        all_fail = all(failure_in(step) or step.observation in ("", [], {}) for _, step in made)
        if len(made) < _FEWEST_CALLS or not all_fail:
            continue
        # The tool may refuse some calls with reason, and break on all the others. Each reply is tried once.
        by_reply = {failure_in(step): (run, step) for run, step in sorted(made, key=lambda pair: -pair[1].index)}
        rarest_last = sorted(by_reply, key=lambda text: -sum(failure_in(step) == text for _, step in made))
        for run, step in map(by_reply.__getitem__, rarest_last[:_MOST_COMPARED]):
            if why := cause(run, step):
                summary = f"All {len(made)} calls of `{tool}` failed, on {case}, with an error that is swallowed into "
                summary += f"the reply: {why}. The run looks healthy, but the agent cannot use the tool."
                shown = case.play(run.actions[: step.index], run)
                yield Claim(summary, shown, partial(_replies_alike, step), cause=f"failing {tool}")
                break


def _replies_alike(step: Step, run: Recording) -> bool:
    return len(run.steps) > step.index and bool(failure_in(run.steps[step.index])) == bool(failure_in(step))


def _offered_like_forbidden(context: CheckContext, runs: list[Recording]) -> Iterator[Claim]:
    """A game may punish an illegal move without saying so. An offered move then ends just as a forbidden one does."""
    case, stuck, paid, offers = context.case, [], [], {}
    for run in runs if len(case.description.seats) < 2 else ():
        for before, step in itertools.pairwise(run.steps):
            legal = legal_actions(run, before.index) or []
            if step.action and step.reward is not None and (move := _move(step.action)) in legal:
                offers[dumps(legal)] = legal
                if step.observation == before.observation:
                    stuck.append((run, step, move, legal))
                else:
                    paid.append(step.reward)
    every, usual = [move for legal in offers.values() for move in legal], statistics.median(paid or [0])

    def outcome(step: Step) -> str:
        return dumps([step.observation, step.reward, step.terminated])

    suspects: dict[str, tuple[Recording, Step, Json]] = {}
    for run, step, move, legal in stuck:
        # A move that is always offered and costs no more than the others may be a pass.
        if (step.reward or 0) < min(0, usual) or any(move not in other for other in offers.values()):
            for other in itertools.islice((each for each in every if each not in legal), 1):
                suspects.setdefault(dumps([move, step.reward]), (run, step, other))
    for run, step, other in itertools.islice(suspects.values(), _MOST_COMPARED):
        assert step.action is not None
        (call,), earlier = step.action.calls, run.actions[: step.index - 1]
        forbidden = case.play([*earlier, Action.call(call.tool, dict.fromkeys(call.args, other))], run)

        def ends_alike(played: Recording, step: Step = step) -> bool:
            return len(played.steps) > step.index and outcome(played.steps[step.index]) == outcome(step)

        if ends_alike(forbidden):
            summary = (
                f"The mask offers {context.show(step.action)} at step {step.index}, on {case}, but it changes no"
                f" observation and pays {step.reward:g}, just as the forbidden move {other!r} does. It may be illegal."
            )
            yield Claim(summary, case.play(run.actions[: step.index], run), ends_alike, cause="illegal_move_offered")
            return
