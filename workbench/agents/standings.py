"""How agents did on the same problems."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from workbench.agents.statistics import Estimate, balanced_mean, effective_size, percentile, reaches, shown, wilson
from workbench.model.cancellation import raise_if_cancelled
from workbench.model.errors import InputError, suggest
from workbench.model.full_reward import TOLERANCE, Scale, full_reward
from workbench.model.session import Recording, Session
from workbench.model.text import counted
from workbench.model.values import brief, dumps, show_number
from workbench.play.arguments import with_old_arguments
from workbench.store.sessions import Store
from workbench.targets.workspace import Workspace

PERSON = "person"
COLUMNS = (
    "agent",
    "episodes",
    "success (95%)",
    "reward",
    "unscored",
    "timeouts",
    "steps",
    "errors",
    "recovered",
    "p50, p99",
)


@dataclass(frozen=True)
class Attempt:
    """One episode, without its steps."""

    session: Session
    turns: int
    errors: int
    """Turns that were refused or invalid."""
    recoveries: int
    """Those of them that the very next turn got past."""
    scale: Scale

    @classmethod
    def of(cls, recording: Recording) -> Attempt:
        turns = [step for step in recording.steps if step.is_turn and step.action and not step.action.finish]
        if recording.session.origin == "rollout":  # A task's set-up is not the model's play.
            turns = [step for step in turns if step.agent]
        erred = [step.error is not None and step.error.kind in ("refusal", "invalid") for step in turns]
        recovered = sum(erred[index] and step.error is None for index, step in enumerate(turns[1:]))
        return cls(recording.session, len(turns), sum(erred), recovered, Scale.of(recording))

    def fact(self, name: str) -> Any:
        return (self.session.agent or {}).get(name)

    @property
    def problem(self) -> str:
        return problem_name(self.session, self.session.scenario, self.session.seed)

    @property
    def reward(self) -> float | None:
        """A crashed grader's zero is no measure of the agent."""
        return self.session.reward if self.session.outcome == "graded" else None

    def succeeded(self, threshold: float | None) -> bool | None:
        """None where that is unknown."""
        return None if threshold is None or self.reward is None else reaches(self.reward, threshold)


@dataclass(frozen=True)
class Standing:
    agent: str
    episodes: int
    successes: int | None
    success_rate: float | None
    interval: tuple[float, float] | None
    """These three are of the scored episodes, and None if there is none or success is unknown."""
    reward: float | None
    unscored: int
    timeouts: int
    steps: float
    errors: int
    recoveries: int
    p50_seconds: float | None
    p99_seconds: float | None
    tokens: int | None
    ties: tuple[str, ...]
    """The problems on which two or more episodes all earned the same, so that a group of them teaches nothing."""

    def cells(self) -> tuple[str, ...]:
        """Under COLUMNS."""
        rate = self.success_rate
        times = "—" if self.p50_seconds is None else f"{self.p50_seconds:.2f} s, {self.p99_seconds:.2f} s"
        return (
            self.agent,
            f"{self.episodes:,}",
            "unknown" if rate is None or self.interval is None else shown(Estimate(rate, *self.interval)),
            show_number(self.reward),
            f"{self.unscored:,}",
            f"{self.timeouts:,}",
            f"{self.steps:.1f}",
            f"{self.errors:,}",
            f"{self.recoveries:,}",
            times,
        )


class Standings:
    """Over the problems that all the agents tried. Each problem counts the same, however often it was played."""

    def __init__(
        self,
        attempts: Sequence[Attempt],
        threshold: float | None = None,
        notes: Sequence[str] = (),
        other_returns: Iterable[float | None] = (),
    ) -> None:
        """`other_returns`, earned on the same code, may show that the full reward is not what it seems."""
        full, self.why_unknown = full_reward([each.scale for each in attempts], other_returns)
        self.threshold = full if threshold is None else threshold
        self.attempts: dict[str, dict[str, list[Attempt]]] = {}
        for attempt in attempts:
            self.attempts.setdefault(agent_of(attempt.session), defaultdict(list))[attempt.problem].append(attempt)
        tried = list(dict.fromkeys(attempt.problem for attempt in attempts))
        self.problems = [name for name in tried if all(name in own for own in self.attempts.values())]
        self.notes = list(notes)
        if apart := len(tried) - len(self.problems):
            self.notes.append(f"Left out: {counted(apart, 'problem')} that not every agent tried.")
        rows = [self._standing(agent) for agent in self.attempts] if self.problems else []
        self.agents = sorted(rows, key=lambda row: (row.reward is None, -(row.success_rate or 0), -(row.reward or 0)))
        self.notes += (self._unscored_note(row) for row in self.agents if row.unscored)

    @property
    def summary(self) -> str:
        problems = counted(len(self.problems), "problem")
        if self.threshold is None:
            return f"{problems}. Success is unknown, because {self.why_unknown}."
        return f"{problems}. A success is a return of {show_number(self.threshold)} or more."

    @property
    def why_empty(self) -> str:
        """Says why, if there is no reward to compare."""
        if not self.attempts:
            return "There is no finished episode to compare."
        if not self.problems:
            return "These agents have no problem in common."
        return "No episode was scored." if all(each.reward is None for each in self.agents) else ""

    def _unscored_note(self, row: Standing) -> str:
        own = self.attempts[row.agent]
        scored = sum(any(each.reward is not None for each in own[problem]) for problem in self.problems)
        return (
            f"{row.agent} has {counted(row.unscored, 'unscored episode')}. Its success and reward are of the other "
            f"{row.episodes - row.unscored:,}, on {scored:,} of {counted(len(self.problems), 'problem')}."
        )

    def _standing(self, agent: str) -> Standing:
        groups = [self.attempts[agent][problem] for problem in self.problems]
        every = [attempt for group in groups for attempt in group]
        rewards = [[each.reward for each in group if each.reward is not None] for group in groups]
        scored, threshold = list(filter(None, rewards)), self.threshold
        wins = [] if threshold is None else [[reaches(each, threshold) for each in group] for group in scored]
        rate = balanced_mean(wins) if wins else None
        seconds = [each.fact("seconds") for each in every if isinstance(each.fact("seconds"), (int, float))]
        tokens = [each.fact(name) for each in every for name in ("input_tokens", "output_tokens")]
        return Standing(
            agent,
            len(every),
            sum(map(sum, wins)) if wins else None,
            rate,
            None if rate is None else wilson(rate, effective_size(wins)),
            balanced_mean(scored) if scored else None,
            sum(each.reward is None for each in every),
            sum(each.session.outcome == "timeout" or each.fact("stop") == "model_timeout" for each in every),
            balanced_mean([[each.turns for each in group] for group in groups]),
            sum(each.errors for each in every),
            sum(each.recoveries for each in every),
            percentile(seconds, 50),
            percentile(seconds, 99),
            sum(tokens) if all(type(count) is int for count in tokens) else None,
            tuple(problem for problem, own in zip(self.problems, rewards, strict=True) if _all_tie(own)),
        )

    def to_json(self) -> dict[str, Any]:
        problems = [
            {
                "problem": problem,
                "agents": {
                    agent: [{"session": each.session.id, "reward": each.reward} for each in own[problem]]
                    for agent, own in self.attempts.items()
                },
            }
            for problem in self.problems
        ]
        agents = [asdict(each) for each in self.agents]
        notes = [self.summary] * (self.threshold is None) + self.notes
        return {"success_at": self.threshold, "agents": agents, "problems": problems, "notes": notes}


def _all_tie(rewards: Sequence[float]) -> bool:
    return len(rewards) > 1 and max(rewards) - min(rewards) <= TOLERANCE


def problem_name(like: Session, scenario: str | None, seed: int) -> str:
    """Of that scenario and seed, with the task and arguments of the session."""
    agent, args = like.agent or {}, like.options.args
    name = f"task {agent['task']} {agent.get('set_up') or ''}".strip() if agent.get("task") else scenario
    return " · ".join(
        filter(None, (name, f"seed {seed}" if seed or not name else "", brief(args, 10_000) if args else ""))
    )


def is_compared(session: Session, agents: Sequence[str]) -> bool:
    """Whether it is an attempt by one of the named agents, or with none named, by any that played alone."""
    if session.outcome == "running" or not is_attempt(session):
        return False
    return agent_of(session) in agents if agents else bool(session.agent and not session.agent.get("assisted"))


def agent_of(session: Session) -> str:
    agent = session.agent or {}
    name = str(agent.get("name") or agent.get("model") or ("imported" if session.imported else PERSON))
    return f"{name} with a person" if agent.get("assisted") else name


def standings_of(
    store: Store,
    sessions: Iterable[Session],
    agents: Sequence[str] = (),
    threshold: float | None = None,
    workspace: Workspace | None = None,
    version: str = "",
) -> Standings:
    """Of the named agents, or else of all that played alone. `sessions` are newest first.

    With the `workspace`, sessions are checked against today's environment.toml. `version` is the fingerprint of the
    code that counts, by default that of the newest episode.
    """
    sessions = list(sessions)
    whole = [each for each in sessions if each.outcome != "running" and is_attempt(each)]
    known = list(dict.fromkeys(map(agent_of, whole)))
    for name in agents:
        if name not in known:
            raise InputError(f"No agent '{name}' has played this environment.", suggest(name, known))
    chosen = [each for each in whole if is_compared(each, agents)]
    version = version or next((each.fingerprint for each in chosen if each.fingerprint), "")
    current = [each for each in chosen if each.fingerprint in ("", version)]
    older = len(chosen) - len(current)
    notes = [f"Left out: {counted(older, 'session')} played on other code or data than {version[:6]}."] if older else []
    if workspace and (old := with_old_arguments(workspace, current)):
        lead = "Left out" if len(old) < len(current) else "Out of date"
        notes.append(f"{lead}: {counted(len(old), 'session')} played before environment.toml changed its arguments.")
        current = [each for each in current if each.id not in old] or current
    if old := with_old_policy(chosen) & {each.id for each in current}:
        notes.append(f"Left out: {counted(len(old), 'session')} played before the policy's code changed.")
        current = [each for each in current if each.id not in old]
    notes += _signs_of_age(store, current, sessions, version)
    attempts = []
    for outline in store.outlines(current[::-1]):
        raise_if_cancelled()
        attempts.append(Attempt.of(outline))
    return Standings(attempts, threshold, notes, returns_like(current, sessions))


def with_old_policy(sessions: Iterable[Session]) -> set[str]:
    """The ids of those whose policy has since played with other code. `sessions` are newest first."""
    newest: dict[str, object] = {}
    codes = ((each, (each.agent or {}).get("code")) for each in sessions)
    return {each.id for each, code in codes if newest.setdefault(agent_of(each), code) != code}


def returns_like(some: Iterable[Session], every: Iterable[Session]) -> list[float | None]:
    """Of the attempts on the same code and arguments as some of these."""
    settings = {(each.fingerprint, dumps(each.options.args)) for each in some if each.fingerprint}
    alike = (each for each in every if (each.fingerprint, dumps(each.options.args)) in settings)
    return [each.reward for each in alike if each.outcome == "graded" and is_attempt(each)]


def _signs_of_age(store: Store, compared: Sequence[Session], every: Sequence[Session], version: str) -> list[str]:
    """Nothing is run to compare agents, so only later sessions and regrades can show that the reward has moved."""
    if not version:
        return []
    notes = [f"The returns are as they were recorded, on code {version[:6]}."]
    newest = next((each.fingerprint for each in every if each.fingerprint and not each.imported), version)
    if newest != version:
        notes.append(f"The environment has changed since: its newest session was played on code {newest[:6]}.")
    regraded = {grade.session: grade.reward for grade in store.grades_by("environment")}
    if moved := sum(regraded.get(each.id, each.reward) != each.reward for each in compared):
        notes.append(
            f"Out of date: the latest regrade gave {counted(moved, 'episode')} another return. Play them again."
        )
    return notes


def is_attempt(session: Session) -> bool:
    """Branches and checks are not, nor an episode that the user, a spending limit or a wrong address stopped."""
    if session.origin == "rollout" or ((session.imported or session.origin == "replay") and session.agent):
        return (session.agent or {}).get("stop") not in ("budget", "interrupted", "unreachable", "no_credit")
    return session.origin in ("play", "run") and session.outcome != "interrupted"
