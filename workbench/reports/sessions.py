"""A session as a document: its terms, its transcript with the changes of state, and its traced reward code."""

from __future__ import annotations

import contextlib
import functools
import json
import re
from collections.abc import Iterator

from workbench.formats.conversation import read_conversation
from workbench.model import pointer
from workbench.model.action import Action
from workbench.model.errors import InputError, WorkbenchError
from workbench.model.secrets import Secrets
from workbench.model.session import Recording
from workbench.model.step import Step
from workbench.model.text import visible
from workbench.model.values import Json, brief, show_number
from workbench.play import why
from workbench.play.open_target import OpenTarget
from workbench.play.scratch import explain
from workbench.reports.blocks import Block, Paragraph, Section, Table, Verbatim
from workbench.reports.traces import TermTrace, totals
from workbench.reports.wording import heading_text, is_worth_a_line, result_text, term_text
from workbench.store.sessions import Store
from workbench.targets.workspace import Workspace

HOLDS_HIDDEN_STATE = Paragraph(
    "This file holds hidden state and reward code, which may include answers. Keep it away from agents and training "
    "data. Secrets that the workbench recognises are redacted.",
    is_muted=True,
)
MOST_TRACES = 60
_LONGEST_TEXT = 50_000
_LONGEST_VALUE = 400
_MOST_CHANGES = 100
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


class SessionWriter:
    """Writes the sessions of one file, which share their secrets and a limit on tracing."""

    def __init__(self, workspace: Workspace, store: Store, opened: OpenTarget | None = None) -> None:
        """Without `opened`, each session is traced on its own target."""
        self._workspace, self.store, self._opened = workspace, store, opened
        self._secrets = Secrets([".", workspace.root], named=True)
        self._traces_left = MOST_TRACES

    def clean(self, text: str) -> str:
        """Every text passes through this on its way into the file."""
        text = self._secrets.redact(text)
        if len(text) > _LONGEST_TEXT:
            text = f"{text[:_LONGEST_TEXT]}\n… and {len(text) - _LONGEST_TEXT:,} more characters"
        return visible(_COLOUR.sub("", text))

    def section(self, recorded: Recording) -> Section:
        recording, session = self._redacted(recorded), recorded.session
        accounts, agent = why.accounts(recording), (session.agent or {}).get("name")
        about = (heading_text(session), agent and f"played by {agent}", session.created_at[:10])
        remarks = (" ".join([session.note, *(f"#{tag}" for tag in session.tags)]), why.remainder(recording, accounts))
        blocks: list[Block] = [Paragraph(" · ".join(filter(None, about)), is_muted=True)]
        blocks += [Paragraph(result_text(recording)), *([totals(accounts)] if accounts else [])]
        blocks += (Paragraph(text) for text in remarks if text)
        blocks.append(Section("Transcript", [_step(recording, step) for step in recording.steps]))
        if (state := recording.state_at(0)) is not None:
            blocks.append(Section("Hidden state after the reset", [Verbatim("", _as_text(state))], is_folded=True))
        if traced := self._traced(recorded, [TermTrace(recording, account, None) for account in accounts]):
            blocks.append(Section("Why this reward", traced))
        return Section(f"Session {session.id}", blocks, session.outcome)

    def _redacted(self, recording: Recording) -> Recording:
        """Before any value is cut short. A value that only its key's name gives away is a secret everywhere."""
        taken: dict[str, str] = {}
        steps = [step.to_json() for step in recording.steps]
        self._secrets.redact_json([recording.state_at(0), steps], taken)
        for change in (change for step in recording.steps for change in step.changes):
            self._secrets.redact_json(change.after, taken, change.path.rpartition("/")[2])
        if not taken:
            return recording
        self._secrets.learn(taken)
        state, steps = self._secrets.redact_json([recording.state_at(0), steps])
        return Recording(recording.session, recording.description, state, map(Step.from_json, steps))

    def _traced(self, recording: Recording, traces: list[TermTrace]) -> list[Block]:
        with_code = {spec.name for spec in recording.description.terms if spec.source}
        traces = [each for each in traces if any(t.source or t.name in with_code for _, t in each.account.scored)]
        if not traces:
            return []
        with contextlib.ExitStack() as stack:
            try:
                if self._traces_left < 1:
                    raise InputError(f"One file holds at most {MOST_TRACES} traces.")
                opened = self._opened or stack.enter_context(
                    OpenTarget.for_session(self._workspace, recording.session, store=self.store)
                )
                if opened.acts_on_host or opened.resolved.launch.servers:
                    raise InputError("That would play its actions again, on this machine's own tools or on a server.")
            except WorkbenchError as error:
                return [Paragraph(f"Not traced. {error.message}", is_muted=True)]
            chosen, others = traces[: self._traces_left], traces[self._traces_left :]
            self._traces_left -= len(chosen)
            for each in chosen:
                each.trace(functools.partial(explain, opened, recording, confined=True))
        left_out = ", ".join(each.account.key for each in others)
        limit = [Paragraph(f"Not traced: {left_out}. One file holds at most {MOST_TRACES} traces.")] if others else []
        return [*(section for each in chosen for section in each.sections()), *limit]


def _step(recording: Recording, step: Step) -> Section:
    blocks: list[Block] = [*_action(step.action), *_observation(step)]
    if step.drawing:
        blocks.append(Verbatim("rendering", step.drawing))
    if step.changes:
        rows = [
            (change.path, *(_value(each) for each in (change.old, change.new)))
            for change in step.changes[:_MOST_CHANGES]
        ]
        blocks.append(Table(("hidden state", "before", "after"), rows, names=(0, 1, 2)))
    if more := len(step.changes[_MOST_CHANGES:]):
        blocks.append(Paragraph(f"and {more:,} more changes", is_muted=True))
    blocks += (Paragraph(term_text(term)) for term in step.terms if is_worth_a_line(recording, term))
    blocks += (Verbatim("broken contract", breach.message, is_error=True) for breach in step.breaches or ())
    if step.log:
        blocks.append(Verbatim("log", step.log))
    if error := step.error:
        blocks.append(Verbatim(error.kind, error.traceback or error.message, is_error=True))
    title = f"{step.index} · {'reset' if step.action is None else step.action.label}"
    return Section(title, blocks, show_number(step.reward, signed=True) if step.reward else "", is_step=True)


def _action(action: Action | None) -> Iterator[Verbatim]:
    if action is None:
        return
    who = "agent" if action.seat is None else f"seat {action.seat}"
    if action.say is not None:
        yield Verbatim(who, action.say)
    if action.args:
        yield Verbatim("tester", _as_text(action.args))
    for call in action.calls:
        arguments = "\n".join(f"{name}: {_as_text(value)}" for name, value in call.args.items())
        if call.raw or arguments:
            yield Verbatim(f"{who} calls {call.tool}", call.raw or arguments)


def _observation(step: Step) -> Iterator[Verbatim]:
    if messages := read_conversation(step.observation):
        yield from (Verbatim(each.role, "\n".join(text for _, text in each.parts)) for each in messages)
    elif step.observation is not None:
        yield Verbatim("observation" if step.seat is None else f"to seat {step.seat}", _as_text(step.observation))


def _as_text(value: Json) -> str:
    if isinstance(value, str):
        return value
    short = json.dumps(value, ensure_ascii=False)
    return short if len(short) < 100 or isinstance(value, list) else json.dumps(value, ensure_ascii=False, indent=2)


def _value(value: Json) -> str:
    return "" if value is pointer.MISSING else brief(value, _LONGEST_VALUE)
