from __future__ import annotations

from typing import TYPE_CHECKING

import click

from workbench.cli.options import ask_judges_option, json_option, open_session, target_options
from workbench.cli.output import indented, print_json, say
from workbench.model.values import show_number

if TYPE_CHECKING:
    from workbench.model.target import Options

EXIT_CODES = {"same": 0, "skipped": 1, "reward_changed": 1, "diverged": 1, "error": 3}
_STATE_DIFFERENCES_PRINTED = 8


@click.command("replay")
@click.argument("session")
@ask_judges_option
@target_options
@json_option
def command(session: str, ask_judges: bool, options: Options, as_json: bool) -> None:
    """Replay a stored session on the current code, and show the first difference."""
    from workbench.cli import output
    from workbench.play.replay import replay
    from workbench.play.replies import HOW_TO_ASK

    opened, recording = open_session(session, options)
    result = replay(opened, recording, ask_judges)
    if ask_judges and result.replies and result.is_worth_storing:
        opened.store.add_grades([result.grade()])
    if as_json:
        print_json(result.to_json())
    else:
        before, after = map(show_number, result.returns)
        say(f"· session {recording.session.id} · return {before} → {after}", result.status)
        indented("\n".join((*result.lines, *result.notes, *result.advice)))
        for reply in result.replies:
            indented(f"{reply.model} replied: {reply.text}", dim=True)
        if result.unasked:
            say(HOW_TO_ASK)
        if result.state_differences:
            say("Hidden state differs, which does not decide the verdict:")
            indented("\n".join(map(str, result.state_differences[:_STATE_DIFFERENCES_PRINTED])), dim=True)
    failed_again = output.EXIT_CODES.get(result.status, 0)
    click.get_current_context().exit(EXIT_CODES[result.verdict] or failed_again or int(result.unasked))
