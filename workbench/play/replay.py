"""Playing a recording again on a pristine instance, and checking it against the record."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from workbench.llm.asking import Asker, JudgeUnusable, permission_for
from workbench.model.action import Action
from workbench.model.cancellation import Cancelled, raise_if_cancelled
from workbench.model.errors import WorkbenchError
from workbench.model.full_reward import Scale
from workbench.model.session import Grade, Recording, Session
from workbench.model.step import ModelReply
from workbench.model.values import Json
from workbench.play.authorship import played_by_hand
from workbench.play.comparison import Comparison, Difference, Verdict, compare, tool_changes
from workbench.play.crashes import closing_crash
from workbench.play.episode import Episode, Plan, now
from workbench.play.masking import Aliases
from workbench.play.open_target import OpenTarget
from workbench.play.renames import Renames, proposed_entries, tools_of, uses_of
from workbench.play.replies import stored_replies
from workbench.store.chains import going_back
from workbench.targets.consent import NeedsConsent


class WithoutEarlier(Comparison):
    """A replay that differs from its record, and lacked an episode that the record was played after."""

    @property
    def verdict(self) -> Verdict:
        return "skipped"

    def lines(self) -> list[str]:
        gone = "Cannot tell: an earlier episode on its instance was deleted, which alone may explain what differs."
        return [gone, *super().lines()]


def rename_advice(opened: OpenTarget, comparison: Comparison) -> tuple[str, ...]:
    """Proposes entries for `[renamed]`, if the record calls a tool or gives an argument that its replay lacks."""
    then, today = tools_of(comparison.left), tools_of(comparison.right)
    if then == today:
        return ()
    # The actions have had the present entries applied, and so must the tools that they are checked against.
    then = list(Renames(opened.renamed_names, today).tools(then))
    uses = [use for action in comparison.left.actions for use in uses_of(action)]
    return opened.rename_advice(proposed_entries(uses, today, then))


@dataclass(frozen=True)
class Rewound:
    """An episode brought to a recorded step. The caller closes it."""

    episode: Episode
    comparison: Comparison
    aliases: Aliases
    lacks_earlier: bool = False
    """Whether an episode that was played before it on its instance is gone."""

    def continue_with(self, actions: list[Action]) -> None:
        self.episode.play(map(self.aliases.apply, actions))


def rewind(
    opened: OpenTarget,
    recording: Recording,
    step: int | None = None,
    *,
    render: bool = False,
    capture: bool = True,
    fresh: bool = False,
    traced_file: str | None = None,
    ask_judges: bool = False,
    confined: bool = False,
) -> Rewound:
    """Replay up to and including that step, or all of them. It goes on past a difference, for as long as it can.

    Whatever was played before on the recording's instance is played first, unless `fresh`. Judges get their stored
    replies; where none fits, only `ask_judges` lets the model be called.
    It is confined unless a person chose all the actions; `confined` makes it so even then.
    """
    opened.before_replay()
    recording, session = opened.renamed(recording), recording.session
    earlier = [] if fresh else list(map(opened.renamed, opened.store.earlier(session)))
    lacks_earlier = not fresh and (earlier[0].session if earlier else session).previous is not None
    episode = opened.begin(
        session.scenario,
        session.seed,
        earlier=list(map(Plan.of, earlier)),
        render=render,
        capture=capture,
        hash_seed=session.hash_seed,
        traced_file=traced_file,
        replies=lambda: stored_replies(opened.store, recording),
        ask_judges=ask_judges,
        by_hand=not confined and played_by_hand(opened.store, session),
    )
    try:
        return _played(opened, recording, episode, lacks_earlier, step)
    except BaseException:
        episode.close()
        raise


def _played(
    opened: OpenTarget, recording: Recording, episode: Episode, lacks_earlier: bool, step: int | None
) -> Rewound:
    """Play the record's actions in an episode that has just begun, and compare the two."""
    aliases = Aliases(opened.masks)
    actions, played = Plan.of(recording).actions[:step], 0
    # With masks, an action may depend on the observations before it.
    aliased = opened.masks.touch(each.observation for each in recording.steps)
    while not aliased and (count := episode.rush(actions[played:])):
        played += count
    for index, action in enumerate(actions[played:], played):
        aliases.learn(recording.steps[index].observation, episode.recording.steps[-1].observation)
        if episode.ended:
            break
        episode.send(aliases.apply(action))
    last = episode.recording.steps[-1]
    aliases.learn(recording.steps[last.index].observation, last.observation)
    raise_if_cancelled()
    comparison = compare(recording, episode.recording, opened.masks, replayed=True)
    session = recording.session
    # The first release described some tools in other words, though their code was the same.
    is_comparable = session.own_args is not None or session.fingerprint != episode.recording.session.fingerprint
    if is_comparable and (
        told := tuple(tool_changes(recording, episode.recording, opened.masks, opened.renamed_names))
    ):
        comparison = replace(comparison, tool_changes=told)
    if lacks_earlier and not comparison.may_be_same:
        comparison = WithoutEarlier(**vars(comparison))
    return Rewound(episode, comparison, aliases, lacks_earlier)


@dataclass(frozen=True)
class Replay:
    """The result of replaying a whole session. It holds no steps, so thousands fit in memory."""

    session: Session
    verdict: Verdict
    reward: float | None = None
    outcome: str | None = None
    fingerprint: str = ""
    first_difference: Difference | None = None
    lines: tuple[str, ...] = ()
    """What differs, or why there is no result."""
    state_differences: tuple[Difference, ...] = ()
    terms: tuple[dict[str, Any], ...] = ()
    returns: tuple[float | None, float | None] = (None, None)
    """The recorded and the replayed return so far, which an unfinished session has too."""
    replies: tuple[ModelReply, ...] = ()
    """What its judges answered, where that is not just what the session holds."""
    unasked: bool = False
    """Whether a judge went without a reply."""
    failed_again: str | None = None
    """`grader_error`, `env_error` or `timeout`, where the record and the replay agree on that failure."""
    lacked_earlier: bool = False
    """Whether its rewards mean nothing, since an earlier episode on its instance is gone."""
    notes: tuple[str, ...] = ()
    """About the arguments that it was played with."""
    args: dict[str, Json] | None = None
    typed: dict[str, Json] = field(default_factory=dict)
    """Those of the arguments that were given for this replay."""
    scale: Scale | None = None
    advice: tuple[str, ...] = ()
    """Proposed entries for `[renamed]`."""
    only_tools_differ: bool = False
    """Whether it diverged only in what the agent is told of its tools, so that every result is as recorded."""

    @property
    def has_recorded_results(self) -> bool:
        return self.status == "same" or self.only_tools_differ

    @property
    def is_worth_storing(self) -> bool:
        return not self.lacked_earlier and (self.verdict != "skipped" or bool(self.replies))

    @property
    def status(self) -> str:
        """The word to show. A replay that crashes as its record did shows the crash, and not `same`."""
        return self.failed_again or self.verdict

    @property
    def confirms(self) -> bool:
        """Whether it played some action, and all was well and as recorded."""
        return self.has_recorded_results and self.session.step_count > 0

    @property
    def movement(self) -> str:
        """`rose`, `fell`, `tools_changed`, or the status where none applies."""
        if self.only_tools_differ:
            return "tools_changed"
        before, after = self.returns
        if self.verdict != "reward_changed" or before is None or after is None or before == after:
            return self.status
        return "rose" if after > before else "fell"

    def grade(self) -> Grade:
        detail: dict[str, Any] = {
            "verdict": self.verdict,
            "first_difference": self.first_difference and self.first_difference.to_json(),
        }
        if self.args is not None and self.scale is not None:
            detail |= {"args": self.args, "typed": self.typed, "scale": self.scale.to_json()}
        if self.replies:
            detail["replies"] = [reply.to_json() for reply in self.replies]
        outcome = self.outcome or "env_error"
        return Grade(
            self.session.id, "environment", self.fingerprint, self.reward, outcome, self.terms, None, detail, now()
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "session": self.session.id,
            "verdict": self.verdict,
            "failed_again": self.failed_again,
            "recorded_reward": self.session.reward,
            "reward": self.reward,
            "outcome": self.outcome,
            "first_difference": self.first_difference and self.first_difference.to_json(),
            "changes": list(self.lines),
            "notes": list(self.notes),
            "advice": list(self.advice),
            "state_differences": [difference.to_json() for difference in self.state_differences],
            "recorded_fingerprint": self.session.fingerprint,
            "fingerprint": self.fingerprint,
            "replies": [reply.to_json() for reply in self.replies],
        }


def replay(opened: OpenTarget, recording: Recording, ask_judges: bool = False) -> Replay:
    """Replay a whole session against the open target's code. A failure to do so is the verdict `error`."""
    (result,) = replay_chain(opened, [recording], ask_judges)
    return result


def replay_chain(opened: OpenTarget, recordings: Iterable[Recording], ask_judges: bool = False) -> Iterator[Replay]:
    """`replay` for sessions that were played on one instance, oldest first. One pass checks them all."""
    failure: tuple[str, ...] = ()
    with opened.turn(), contextlib.closing(_Pass(opened, ask_judges)) as chain:
        for recording, following in itertools.pairwise(itertools.chain(recordings, [None])):
            assert recording is not None
            try:
                if not failure:  # Each later session would have to get past it first.
                    rewound = chain.play(recording)
                    rewound.episode.driver.asker.require_usable()
                    if following is None:
                        chain.close()  # Its result tells of a crash in `close()`.
                    yield _result(opened, recording, rewound)
            except (Cancelled, NeedsConsent, JudgeUnusable):
                raise
            except WorkbenchError as error:
                failure = tuple(str(error).split("\n"))
            if failure:
                yield Replay(recording.session, "error", lines=failure, notes=opened.argument_notes)


class _Pass:
    """Keeps the instance of one replay for the next, which would otherwise begin by playing all the same again."""

    def __init__(self, opened: OpenTarget, ask_judges: bool) -> None:
        self._opened, self._ask_judges = opened, ask_judges
        self._last: Rewound | None = None
        self._by_hand = False

    def close(self) -> None:
        last, self._last = self._last, None
        if last:
            last.episode.close()

    def play(self, recording: Recording) -> Rewound:
        opened, session, last = self._opened, recording.session, self._last
        between = self._between(last.comparison.left.session, session) if last else None
        if last is None or between is None:
            self.close()
            self._by_hand = played_by_hand(opened.store, session)
            self._last = rewind(opened, recording, capture=not recording.lacks_state, ask_judges=self._ask_judges)
            return self._last
        for plan in (Plan.of(opened.renamed(each)) for each in between):
            self._reset(plan, plan.replies.__iter__, may_call=False).play_again(plan, opened.masks)
        renamed = opened.renamed(recording)
        episode = self._reset(Plan.of(renamed), lambda: stored_replies(opened.store, renamed), self._ask_judges)
        self._last = _played(opened, renamed, episode, last.lacks_earlier, None)
        return self._last

    def _reset(self, plan: Plan, replies: Callable[[], Iterable[ModelReply]], may_call: bool) -> Episode:
        assert self._last is not None
        before = self._last.episode
        asker = Asker(replies, self._opened.masks, may_call, permission_for(self._opened.live, self._ask_judges))
        episode = before.reset(plan.scenario, plan.seed, asker)
        episode.earlier = ()  # Or the whole chain would stay in memory.
        self._last = replace(self._last, episode=episode)
        return episode

    def _between(self, last: Session, session: Session) -> list[Recording] | None:
        """The episodes from one to the other, oldest first. None if the instance at hand will not do."""
        store = self._opened.store
        found = list(going_back(store, session, {last.id}))
        if (found[-1].session if found else session).previous != last.id or session.hash_seed != last.hash_seed:
            return None
        # An instance that may write anywhere must not be given actions that nobody chose.
        own = (replace(each, previous=None) for each in (session, *(each.session for each in found)))
        return None if self._by_hand and not all(played_by_hand(store, each) for each in own) else found[::-1]


def _result(opened: OpenTarget, recording: Recording, rewound: Rewound) -> Replay:
    comparison, replayed = rewound.comparison, rewound.episode.recording
    failure, line = repeated_failure(comparison) or (None, None)
    if comparison.verdict == "same" and not recording.actions:
        line = line or "It has no actions, so only the reset was compared."
    closing = closing_crash(rewound.episode)
    told, only_tools = map(str, comparison.tool_changes), comparison.only_tools_differ and not failure
    return Replay(
        recording.session,
        "skipped" if comparison.only_unasked else "diverged" if only_tools else comparison.verdict,
        replayed.session.reward,
        replayed.session.outcome,
        replayed.session.fingerprint,
        comparison.tool_changes[0] if only_tools else comparison.first_difference,
        tuple(filter(None, (line, *comparison.lines(), *told, closing.summary if closing else None))),
        comparison.state_differences,
        tuple({"name": name, "score": score} for name, score in replayed.term_scores().items()),
        (recording.returns[-1], replayed.returns[-1]),
        () if replayed.replies == recording.replies else replayed.replies,
        any(step.unasked for step in replayed.steps),
        failed_again=failure,
        lacked_earlier=isinstance(comparison, WithoutEarlier),
        notes=opened.argument_notes,
        args=replayed.session.options.args,
        typed=opened.given.args,
        scale=Scale.of(replayed),
        advice=rename_advice(opened, comparison),
        only_tools_differ=only_tools,
    )


def repeated_failure(comparison: Comparison) -> tuple[str, str] | None:
    """Its kind, as an outcome, and a line about it, where a replay matches a record that holds a failure."""
    if comparison.verdict != "same":
        return None
    steps = comparison.right.steps
    if (error := steps[-1].error) and error.fatal:
        line = f"step {steps[-1].index}: the environment failed both times: {error.message}"
        return comparison.right.session.outcome, line
    for step in (each for each in steps if each.grader_failed):
        cause = next((term.reason for term in step.terms if term.crashed), step.error and step.error.message)
        return "grader_error", f"step {step.index}: the grader failed both times, so no reward was checked: {cause}"
    return None
