"""Playing a script of actions without a screen."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence

from workbench.model.action import Action
from workbench.model.action_text import ScriptLine
from workbench.model.errors import InputError
from workbench.model.step import Step
from workbench.play.episode import Episode

_MOST_AT_ONCE = 2000


def play_script(
    episode: Episode,
    lines: Sequence[ScriptLine],
    name: str,
    played: Callable[[ScriptLine, Step], None] = lambda *_: None,
    one_by_one: bool = False,
) -> Sequence[ScriptLine]:
    """Play until the script or the episode ends. Returns the lines that were not played.

    The environment runs ahead of the record unless `one_by_one`, which is for actions that have effects elsewhere.
    """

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
    position, count = 0, 1
    start = len(episode.recording.steps)
    while position < len(lines) and not episode.ended:
        actions = [parse(lines[position])]
        with contextlib.suppress(InputError):  # It is reported when its turn comes, if the tools are still the same.
            for line in lines[position + 1 : position + count]:
                actions.append(parse(line))
        done = episode.rush(actions, lambda step: played(lines[step.index - start], step))
        # What follows a change of tools is parsed and sent again, so little is sent ahead where they often change.
        position, count = position + done, 1 if one_by_one else min(2 * done, _MOST_AT_ONCE)
    return lines[position:]
