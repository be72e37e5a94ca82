"""Playing a script of actions without a screen."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from workbench.model.action import Action
from workbench.model.action_text import ScriptLine
from workbench.model.errors import InputError
from workbench.model.step import Step
from workbench.play.episode import Episode


def play_script(
    episode: Episode,
    lines: Sequence[ScriptLine],
    name: str,
    played: Callable[[ScriptLine, Step], None] = lambda *_: None,
) -> Sequence[ScriptLine]:
    """Play until the script or the episode ends. Returns the lines that were not sent."""

    def parse(line: ScriptLine) -> Action:
        try:
            return episode.parse(line.text)
        except InputError as error:
            raise InputError(f"{name}, line {line.number}: {error.message}", error.hint) from None

    # A slip is reported before anything is played. Other tools may be offered by the time that their line comes.
    known = {tool.name for tool in episode.recording.description.tools}
    for line in lines:
        if "=" in line.text and line.text.split(None, 1)[0] in known:
            parse(line)
    for position, line in enumerate(lines):
        if episode.ended:
            return lines[position:]
        played(line, episode.send(parse(line)))
    return ()
