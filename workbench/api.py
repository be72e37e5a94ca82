"""The functions that programs may rely on. They speak the same JSON as the commands."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from workbench.model.action import Action
from workbench.model.errors import as_question
from workbench.model.target import Options
from workbench.model.values import dumps, tag_numbers
from workbench.play.episode import Episode
from workbench.play.open_target import OpenTarget
from workbench.store.sessions import Store
from workbench.targets import consent
from workbench.targets.workspace import Workspace


class LiveEpisode(contextlib.AbstractContextManager["LiveEpisode"]):
    """An episode under way. Close it, or use it in a `with` block."""

    def __init__(self, opened: OpenTarget, episode: Episode) -> None:
        self._opened, self._episode = opened, episode

    @as_question()
    def step(self, action: str | Mapping[str, Any]) -> dict[str, Any]:
        """Play one action, in the short form or the JSON form, and return the step."""
        parsed = self._episode.parse(action) if isinstance(action, str) else Action.from_agent(dict(action))
        step: dict[str, Any] = _copy(self._episode.recording.as_shown(self._episode.send(parsed)).to_json())
        return step

    @property
    def ended(self) -> bool:
        return self._episode.ended

    @property
    def state(self) -> Any:
        """The hidden state after the last step."""
        recording = self._episode.recording
        return _copy(recording.state_at(len(recording.steps) - 1))

    @property
    def session(self) -> dict[str, Any]:
        """The session so far, as `workbench sessions show --json` gives it."""
        session: dict[str, Any] = _copy(self._episode.recording.to_json())
        return session

    def close(self) -> None:
        with self._opened, as_question():
            self._episode.close()

    def __exit__(self, *failure: object) -> None:
        self.close()


def open_episode(
    target: str | os.PathLike[str],
    *,
    scenario: str | None = None,
    seed: int = 0,
    args: Mapping[str, Any] | None = None,
    python: str | os.PathLike[str] | None = None,
    requirements: Sequence[str] = (),
    timeout: float | None = None,
    record: bool = True,
    workspace: str | os.PathLike[str] | None = None,
) -> LiveEpisode:
    """Reset an environment in a worker process and return its episode. Raises WorkbenchError."""
    options = Options(
        tag_numbers(dict(args or {})), None if python is None else os.fspath(python), tuple(requirements), timeout
    )
    consent.note_typed(options)
    with as_question(), contextlib.ExitStack() as on_failure:
        opened = on_failure.enter_context(OpenTarget(_workspace(workspace), os.fspath(target), options))
        episode = opened.begin(scenario, seed, render=record, live=True)
        episode.go_live()
        if record:
            episode.keep(opened.store, "run")
        on_failure.pop_all()
    return LiveEpisode(opened, episode)


def read_session(session: str, *, workspace: str | os.PathLike[str] | None = None) -> dict[str, Any]:
    """A stored session by any unique prefix of its id, as `workbench sessions show --json` gives it."""
    with contextlib.closing(Store(_workspace(workspace).database)) as store:
        return store.load(session).to_json()


def _workspace(folder: str | os.PathLike[str] | None) -> Workspace:
    return Workspace.find() if folder is None else Workspace(Path(folder).resolve())


def _copy(value: Any) -> Any:
    """The recording's values share parts, so a caller must not get the originals."""
    return json.loads(dumps(value))
