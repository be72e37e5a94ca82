"""`sessions export --format html` and `markdown`."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable

from workbench.formats.rollouts.writing import Written
from workbench.model.session import Recording
from workbench.model.text import counted
from workbench.model.values import show_number
from workbench.reports.blocks import Block, Section, Table
from workbench.reports.html import html_of
from workbench.reports.markdown import markdown_of
from workbench.reports.sessions import HOLDS_HIDDEN_STATE, SessionWriter
from workbench.store.sessions import Store
from workbench.targets.workspace import Workspace


def write_html(recordings: Iterable[Recording]) -> Written:
    return _written(list(recordings), html_of)


def write_markdown(recordings: Iterable[Recording]) -> Written:
    return _written(list(recordings), markdown_of)


BY_SUFFIX = {".html": write_html, ".md": write_markdown}


def _written(recordings: list[Recording], write: Callable[[Section, Callable[[str], str]], str]) -> Written:
    workspace, sessions = Workspace.find(), [each.session for each in recordings]
    with contextlib.closing(Store(workspace.database)) as store:
        writer = SessionWriter(workspace, store)
        blocks: list[Block] = list(map(writer.section, recordings))
    if len(sessions) > 1:
        rows = [(s.id, s.scenario or "", s.outcome, show_number(s.reward), f"{s.step_count:,}") for s in sessions]
        blocks.insert(0, Table(("session", "scenario", "outcome", "return", "steps"), rows, names=(0,)))
    title = f"{counted(len(sessions), 'session')} of {', '.join(dict.fromkeys(each.target for each in sessions))}"
    pictures = sum(any(step.picture for step in each.steps) for each in recordings)
    losses = [f"Pictures ({counted(pictures, 'session')})"] if pictures else []
    return Written(write(Section(title, [HOLDS_HIDDEN_STATE, *blocks]), writer.clean), losses)
