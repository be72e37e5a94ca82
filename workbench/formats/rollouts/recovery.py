"""Replaying imported rollouts on a target, which recovers the hidden state that their files lack."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from workbench.drivers.redactor import filled
from workbench.formats.chat import api_names
from workbench.formats.rollouts.agreement import agreement
from workbench.formats.rollouts.matching import Matcher
from workbench.jobs.threads import fan_out
from workbench.model.action import Action
from workbench.model.cancellation import Cancelled, raise_if_cancelled
from workbench.model.description import Tool
from workbench.model.errors import InputError, WorkbenchError
from workbench.model.secrets import MARK, Secrets
from workbench.model.session import Recording, Session
from workbench.model.values import dumps
from workbench.play.comparison import Difference
from workbench.play.episode import Plan
from workbench.play.masking import Aliases
from workbench.play.open_target import OpenTarget
from workbench.play.replay import Replay
from workbench.store.sessions import Store
from workbench.targets import consent

ORIGIN = "replay"
DISAGREES = "disagrees"


@dataclass(frozen=True)
class Recovery:
    result: Replay
    """The id of the imported session."""
    replay: str | None = None
    """The stored session that has the hidden state."""
    scenario: str | None = None
    unmatched: bool = False
    checked: bool = False
    """Whether the file had something to compare, and the grader worked."""

    @property
    def exit_code(self) -> int:
        return 2 if self.unmatched else {"same": 0, "skipped": 0, "error": 3}.get(self.result.verdict, 1)

    def to_json(self) -> dict[str, Any]:
        told = self.result.to_json()
        del told["state_differences"], told["recorded_fingerprint"]
        return {**told, "replay": self.replay, "scenario": self.scenario}


def recover(
    opened: OpenTarget,
    sessions: Sequence[str],
    scenario: str | None = None,
    seed: int | None = None,
    jobs: int | None = None,
) -> Iterator[Recovery]:
    """Each replay is stored as a child of its session. It is always played, since data can change unseen."""
    if opened.acts_on_host:
        consent.require(
            f"imported actions on {opened.resolved.identity}",
            f"The tools of {opened.resolved.target} act on this machine, and a file would choose what they do.",
            "Add --sandbox bubblewrap, or --yes to agree.",
            lasting=False,
        )
    if opened.has_side_effects:
        # Consent to replay the user's own actions does not cover actions from a file.
        address = opened.resolved.launch.servers
        message = f"This sends a file's actions to {address}, which may act on them."
        consent.require(f"imported actions to {address}", message, lasting=False)
    resolved, matcher = opened.resolved, Matcher(opened)
    setting = [resolved.target, resolved.options.to_json(), opened.description.fingerprint, scenario, seed]
    if scenario is not None:
        opened.begin(scenario, seed or 0, capture=False).close()  # Report a mistyped scenario once, not for each row.

    def job(session: str) -> Recovery:
        imported = opened.store.load(session)
        if not imported.actions:
            return Recovery(Replay(imported.session, "skipped", lines=("The file has none of its actions.",)))
        start = imported.session.seed if seed is None else seed
        try:
            with opened.turn():
                chosen = matcher.scenario(imported, start) if scenario is None else scenario
                return _keep(opened, imported, _play(opened, imported, chosen, start), setting)
        except (Cancelled, consent.NeedsConsent):
            raise
        except WorkbenchError as error:
            unmatched = isinstance(error, InputError)
            lines = (f"{error.message} {error.hint}".strip(),)
            return Recovery(
                Replay(imported.session, "skipped" if unmatched else "error", lines=lines), None, None, unmatched
            )

    return fan_out(job, sessions, jobs)


def earlier_replay(store: Store, rollout: Session) -> tuple[Session | None, bool]:
    """The newest replay in the rollout's run, and whether its environment took the rollout's actions."""
    sql = """
        SELECT replay.id FROM sessions AS replay INDEXED BY sessions_by_parent
        CROSS JOIN sessions AS imported ON imported.id = replay.parent
        WHERE replay.parent NOT NULL AND replay.origin = ? AND imported.run IS ? AND imported.target = ?
        ORDER BY replay.number DESC LIMIT 1"""
    for (name,) in store.query(sql, (ORIGIN, rollout.run, rollout.target)):
        replay = store.load(name)
        refused = any(step.error and step.error.kind == "invalid" for step in replay.steps)
        return replay.session, not (refused and DISAGREES in replay.session.tags)
    return None, False


def _play(opened: OpenTarget, imported: Recording, scenario: str | None, seed: int) -> Recording:
    aliases = Aliases(opened.masks)
    with opened.begin(scenario, seed) as episode:
        recording = episode.recording
        for index, action in enumerate(Plan.of(opened.renamed(imported)).actions):
            if episode.ended:
                break
            aliases.learn(imported.steps[index].observation, recording.steps[-1].observation)
            if action.calls and not recording.description.accepts_text:
                action = replace(action, say=None)  # Where a turn is a bare call, the trainer dropped the words too.
            episode.send(_with_tokens(aliases.apply(_with_own_names(action, recording.tools_at(index))), recording))
        episode.finish()
    raise_if_cancelled()
    return recording


def _with_own_names(action: Action, tools: Sequence[Tool]) -> Action:
    """A model knew each tool by the name that its API takes."""
    names = {sent: own for own, sent in api_names(tools).items()}
    return replace(action, calls=tuple(replace(call, tool=names.get(call.tool, call.tool)) for call in action.calls))


def _with_tokens(action: Action, recording: Recording) -> Action:
    """Importing redacts a token that the environment issued, which the replay has now been shown again."""
    if not MARK.search(dumps(written := action.to_json())):
        return action
    secrets, shown = Secrets(named=True), dict[str, str]()
    for step in recording.steps:
        secrets.redact_json(recording.as_shown(step).observation, shown)
    return Action.from_json(filled(written, shown))


def _keep(opened: OpenTarget, imported: Recording, replayed: Recording, setting: list[Any]) -> Recovery:
    """A replay's id is a digest of what happened, so an identical replay is stored only once."""
    session = imported.session
    recovery = _compared(opened, imported, replayed)
    steps = [replace(step, duration=0.0).to_json() for step in replayed.steps]
    content = [session.id, setting, recovery.scenario, recovery.result.lines, replayed.state_at(0), steps]
    name = hashlib.sha256(dumps(content).encode()).hexdigest()[:12]
    result = recovery.result
    replayed.session = replace(
        replayed.session,
        id=name,
        origin=ORIGIN,
        parent=session.id,
        fork_step=min(session.step_count, replayed.session.step_count),
        agent=session.agent,
        imported=opened.acts_on_host,  # Then each later replay of these actions asks again.
        note="; ".join(result.lines[:3]),
        tags=() if result.verdict == "same" else (DISAGREES,),
    )
    grade = result.grade()
    reason = " ".join([f"{result.verdict} in replay {name}.", *result.lines[:1]])
    with opened.store.writing():
        if not opened.store.has(name):
            opened.store.add(replayed)
        earlier = [each.detail for each in opened.store.grades(session.id) if each.grader == grade.grader]
        detail = {**grade.detail, "replay": name, "reason": reason}
        if earlier[-1:] != [detail]:
            opened.store.add_grades([replace(grade, detail=detail)])
    return replace(recovery, replay=name)


def _compared(opened: OpenTarget, imported: Recording, replayed: Recording) -> Recovery:
    found, session = agreement(imported, replayed, opened.masks), replayed.session
    if found.verdict in ("diverged", "reward_changed") and (mark := _missing_secret(replayed, found.first_difference)):
        cause = f"It cannot be compared: an action held a secret that was not stored, {mark}."
        found = replace(found, verdict="skipped", lines=(cause, *found.lines))
    result = Replay(
        imported.session,
        found.verdict,
        session.reward,
        session.outcome,
        session.fingerprint,
        found.first_difference,
        found.lines,
        terms=tuple({"name": name, "score": score} for name, score in replayed.term_scores().items()),
    )
    compared = imported.session.reward is not None or any(step.observation is not None for step in imported.steps)
    checked = compared and session.outcome != "grader_error" and found.verdict != "skipped"
    return Recovery(result, scenario=session.scenario, unmatched=found.verdict == "skipped", checked=checked)


def _missing_secret(replayed: Recording, difference: Difference | None) -> str | None:
    """The first mark that was sent in a secret's place, unless the replay differed before that."""
    for step in replayed.steps[: difference.step + 1 if difference else None]:
        if action := replayed.as_shown(step).action:
            for mark in MARK.finditer(dumps(action.to_json())):
                if step.action and mark[1] not in step.action.secrets:
                    return mark[0]
    return None
