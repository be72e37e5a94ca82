"""Checking that what a task describes was played. A cheat that is not played would pass for one that no longer pays."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from workbench.model.action import Action
from workbench.model.masks import Masks
from workbench.model.session import Recording
from workbench.model.text import counted
from workbench.model.values import brief, dumps
from workbench.tasks.expectations import Failure, check_observation
from workbench.tasks.file import Expectations, Move, Task, TaskStep
from workbench.tasks.validity import Fault, faults_of

_IF_MEANT = "If that is meant, write {do: ACTION, invalid: true}."
ALREADY_FRESH = "has no earlier episode, neighbour or hash seed, so it would only be compared with itself"


def is_fresh(recording: Recording, earlier: Sequence[Recording]) -> bool:
    actions = (step.action for step in recording.steps if step.action)
    has_neighbour = any(action.op == "neighbour" and "seed" in action.args for action in actions)
    return not (earlier or has_neighbour or recording.session.hash_seed)


def check_played(task: Task, recording: Recording, earlier: Sequence[Recording], masks: Masks) -> Iterator[Failure]:
    file = task.file
    for number, (episode, played) in enumerate(zip(file.earlier, earlier, strict=True)):
        moves = [(f"/earlier/{number}/actions/{index}", move) for index, move in enumerate(episode.actions)]
        for failure in _check_moves(task, moves, played, masks):
            note = f"In earlier episode {number + 1}, at step {failure.step}. {failure.note}"
            yield replace(failure, step=0, note=note)
    moves = [(f"/setup/{index}", move) for index, move in enumerate(file.setup)]
    moves += [(f"/steps/{index}", step) for index, step in enumerate(file.steps)]
    yield from _check_moves(task, moves, recording, masks)
    if file.expect.same_as_fresh and is_fresh(recording, earlier):
        note = f"The task {ALREADY_FRESH}. Add one, or remove `same_as_fresh`."
        yield Failure(0, "/same_as_fresh", "an instance that is not fresh", "a fresh one", "/expect", note=note)
    if (last := len(recording.steps) - 1) < len(file.setup) and file.start.expects_something:
        yield Failure(last, "/terminated", "the episode to go on", "its end", "/start", note="during the set-up")


def _check_moves(task: Task, moves: list[tuple[str, Move]], recording: Recording, masks: Masks) -> Iterator[Failure]:
    last = len(recording.steps) - 1
    for index, (where, move) in enumerate(moves[:last], 1):
        faults = faults_of(recording, index)
        if not (faults or move.invalid):
            continue
        action = brief((recording.steps[index].action or Action()).label)
        listed = move.invalid if isinstance(move.invalid, list) else []
        unmeant = [] if move.invalid is True else [fault for fault in faults if fault.name not in listed]
        if unmeant and not _pins_the_error(task, _pins(task, where, move), faults, recording, index, masks):
            note = " ".join([*(fault.message for fault in unmeant[:3]), _IF_MEANT])
            yield Failure(index, "/action", "a valid action", f"an invalid {action}", where, note=note)
        elif move.invalid and (not faults or set(listed) - {fault.name for fault in faults}):
            note = "It no longer tests what it did. Make it invalid again, or correct its `invalid`."
            expected = f"an invalid {', '.join(listed) or 'action'}"
            yield Failure(index, "/action", expected, "a valid one", where, note=note)
    # A gate that stops the episode has answered the task, as a refusal does. One judged at the end has not.
    gates = {spec.name for spec in recording.description.terms if spec.kind == "gate" and spec.every_step}
    stopped = any(term.name in gates and term.score == 0 for term in recording.steps[last].terms)
    for where, move in moves[last:]:
        is_needless = stopped or move.do in ("finish", {"finish": True})
        if not is_needless or (isinstance(move, TaskStep) and move.expects_something):
            note = f"{counted(len(moves) - last, 'action')} not sent, from {brief(moves[last][1].do, 60)} on"
            yield Failure(last, "/terminated", "the episode to go on", "its end", where, note=note)
            return


def _pins(task: Task, where: str, move: Move) -> Expectations:
    """What is expected just after the action."""
    if isinstance(move, TaskStep):
        return move
    return task.file.start if where == f"/setup/{len(task.file.setup) - 1}" else Expectations()


def _pins_the_error(
    task: Task, pins: Expectations, faults: list[Fault], recording: Recording, at: int, masks: Masks
) -> bool:
    """How format 1 says that an invalid action is meant."""
    if task.file.format != 1 or not pins.pins_observation:
        return False
    step = recording.steps[at]
    if step.error and step.observation is None and (step.ended or not step.is_turn):  # A valid action gets the same.
        return False
    if task.file.fingerprint not in ("", recording.session.fingerprint):
        # The tool may give its usual answer while it drops an argument that it used to take.
        ignored = (fault.name.rpartition(".")[2] for fault in faults if fault.may_be_ignored)
        if any(name not in dumps(step.observation) for name in ignored):
            return False
    return not any(check_observation(pins, "", step, masks))
