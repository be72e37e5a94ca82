"""Playing a recording again on a pristine instance, and checking it against the record."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from workbench.drivers.cancellation import Cancelled, raise_if_cancelled
from workbench.drivers.consent import NeedsConsent
from workbench.model.action import Action
from workbench.model.errors import WorkbenchError
from workbench.model.session import Grade, Recording, Session
from workbench.model.step import ModelReply
from workbench.play.bench import Bench
from workbench.play.comparison import Comparison, Difference, Verdict, compare
from workbench.play.episode import Episode, Plan, now
from workbench.play.masking import Aliases
from workbench.play.replies import stored_replies


@dataclass(frozen=True)
class Rewound:
    """An episode brought to a recorded step. The caller closes it."""

    episode: Episode
    comparison: Comparison
    aliases: Aliases

    def continue_with(self, actions: list[Action]) -> None:
        self.episode.play(map(self.aliases.apply, actions))


def rewind(
    bench: Bench,
    recording: Recording,
    step: int | None = None,
    *,
    render: bool = False,
    capture: bool = True,
    fresh: bool = False,
    traced_file: str | None = None,
    ask_judges: bool = False,
    logs: bool = True,
) -> Rewound:
    """Replay up to and including that step, or all of them. It goes on past a difference, for as long as it can.

    Whatever was played before on the recording's instance is played first, unless `fresh`. Judges get their stored
    replies; where none fits, only `ask_judges` lets the model be called. It is quicker without each step's `logs`.
    """
    bench.before_replay()
    session = recording.session
    earlier = [] if fresh else [Plan.of(each) for each in bench.store.earlier(session)]
    episode = bench.begin(
        session.scenario,
        session.seed,
        earlier=earlier,
        render=render,
        capture=capture,
        hash_seed=session.hash_seed,
        traced_file=traced_file,
        replies=lambda: stored_replies(bench.store, recording),
        ask_judges=ask_judges,
    )
    aliases = Aliases(bench.masks)
    try:
        actions, played = Plan.of(recording).actions[:step], 0
        # With masks, an action may depend on the observations before it.
        while not (logs or bench.masks.touch_observations) and (count := episode.rush(actions[played:])):
            played += count
        for index, action in enumerate(actions[played:], played):
            aliases.learn(recording.steps[index].observation, episode.recording.steps[-1].observation)
            if episode.ended:
                break
            episode.send(aliases.apply(action))
        last = episode.recording.steps[-1]
        aliases.learn(recording.steps[last.index].observation, last.observation)
        raise_if_cancelled()
        return Rewound(episode, compare(recording, episode.recording, bench.masks, replayed=True), aliases)
    except BaseException:
        episode.close()
        raise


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

    @property
    def movement(self) -> str:
        """`rose`, `fell`, or the verdict where neither applies."""
        before, after = self.returns
        if self.verdict != "reward_changed" or before is None or after is None or before == after:
            return self.verdict
        return "rose" if after > before else "fell"

    def grade(self) -> Grade:
        detail: dict[str, Any] = {
            "verdict": self.verdict,
            "first_difference": self.first_difference and self.first_difference.to_json(),
        }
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
            "recorded_reward": self.session.reward,
            "reward": self.reward,
            "outcome": self.outcome,
            "first_difference": self.first_difference and self.first_difference.to_json(),
            "changes": list(self.lines),
            "state_differences": [difference.to_json() for difference in self.state_differences],
            "recorded_fingerprint": self.session.fingerprint,
            "fingerprint": self.fingerprint,
            "replies": [reply.to_json() for reply in self.replies],
        }


def replay(bench: Bench, recording: Recording, ask_judges: bool = False) -> Replay:
    """Replay a whole session against the bench's code. A failure to do so is the verdict `error`."""
    try:
        with bench.turn():
            rewound = rewind(bench, recording, ask_judges=ask_judges, logs=False)
            rewound.episode.close()
    except (Cancelled, NeedsConsent):
        raise
    except WorkbenchError as error:
        return Replay(recording.session, "error", lines=tuple(str(error).split("\n")))
    comparison, replayed = rewound.comparison, rewound.episode.recording
    return Replay(
        recording.session,
        "skipped" if comparison.only_unasked else comparison.verdict,
        replayed.session.reward,
        replayed.session.outcome,
        replayed.session.fingerprint,
        comparison.first_difference,
        tuple(comparison.lines()),
        comparison.state_differences,
        tuple({"name": name, "score": score} for name, score in replayed.term_scores().items()),
        (recording.returns[-1], replayed.returns[-1]),
        () if replayed.replies == recording.replies else replayed.replies,
        any(step.unasked for step in replayed.steps),
    )
