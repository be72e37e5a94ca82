"""`sessions show --why`: an episode's reward, explained as text or JSON."""

from __future__ import annotations

import functools
from typing import Any

from workbench.cli.options import open_session, open_store
from workbench.cli.output import indented, print_json, say, table
from workbench.cli.transcript import print_heading, print_result
from workbench.model.errors import InputError, WorkbenchError, suggest
from workbench.model.target import Options
from workbench.play import why
from workbench.play.scratch import Explanation, explain
from workbench.reports.blocks import RAN, Block, Code, Paragraph, Section, Table
from workbench.reports.traces import TermTrace, totals


def print_why(session: str, name: str, step: int | None, options: Options, as_json: bool) -> None:
    recording = open_store().load(session)
    accounts = why.accounts(recording)
    told = [TermTrace(recording, account, step) for account in _chosen(accounts, name, step)]

    @functools.cache
    def opening() -> Any:
        try:
            return open_session(session, options)[0]
        except WorkbenchError as error:
            return error

    def run(index: int, term: str) -> Explanation:
        if isinstance(opened := opening(), WorkbenchError):
            raise opened
        return explain(opened, recording, index, term, confined=True)

    for each in told:
        each.trace(run)
    notes = list(filter(None, [why.remainder(recording, accounts)]))
    if as_json:
        terms = [each.to_json() for each in told]
        print_json({"session": recording.session.id, "reward": recording.returns[-1], "terms": terms, "notes": notes})
        return
    print_heading(recording)
    print_result(recording)
    if accounts:
        say()
        _print(totals(accounts))
    for text in notes:
        say(text)
    for each in told:
        _print(*each.sections())


def _chosen(accounts: list[why.Account], name: str, step: int | None) -> list[why.Account]:
    keys = [account.key for account in accounts]
    if name and name not in keys:
        hint = suggest(name, keys) or f"Its terms are: {', '.join(keys) or 'none'}."
        raise InputError(f"The session has no term '{name}'.", hint)
    named = [account for account in accounts if name in ("", account.key)]
    chosen = [account for account in named if step is None or step in dict(account.scored)]
    if step is not None and not chosen:
        raise InputError(f"{name or 'No term'} was {'not ' * bool(name)}scored on step {step}.", "Leave out --step.")
    return chosen


def _print(*blocks: Block) -> None:
    for block in blocks:
        match block:
            case Section():
                say(f"\n== {block.title}")
                _print(*block.blocks)
            case Paragraph():
                say(block.text, dim=block.is_muted)
            case Table():
                table(block.header, block.rows)
            case Code():
                say(f"\n{block.title}")
                for line in block.lines:
                    say(block.text_of(line), dim=line.mark != RAN)
                indented(block.result)
