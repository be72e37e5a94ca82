"""Keeps secrets out of what an instance's records hold, without changing what its environment or its agent gets.

An agent is shown what the environment sent, except for the values of the user's own variables. A mark in an action is
turned back into its secret only where that tells nobody anything new: the action's `secrets` lists it, which no agent
can write, or this instance has shown that secret to the agent, and the mark holds its digest.
"""

from __future__ import annotations

import contextlib
import copy
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from workbench.drivers.frame_reader import Frame
from workbench.model.action import Action
from workbench.model.errors import InputError
from workbench.model.masks import Masks
from workbench.model.record import fields_of, replace
from workbench.model.secret_shapes import Found
from workbench.model.secret_variables import is_guessable
from workbench.model.secrets import MARK, Secrets, bytes_in, digest
from workbench.model.step import Step
from workbench.model.target import Launch
from workbench.model.values import Json, dumps, json_writer, tag_bytes
from workbench.targets.downloads import download_of
from workbench.targets.ignored import ignored_secrets

_DIGEST = re.compile(r" ([0-9a-f]{8})\Z")
_SHOWN_FIELDS = ("observation", "info", "error")
_DATA_SUFFIXES = (".yaml", ".yml", ".json", ".jsonl", ".csv", ".tsv", ".txt", ".md", ".sql")
_MOST_DATA = 1 << 22
_write = json_writer(fields_of)


class TargetSecrets(Secrets):
    """What all the instances of a target share."""

    def __init__(self, launch: Launch) -> None:
        super().__init__()
        self.masks = Masks()
        self._launch = launch
        self.is_download = download_of(launch.root) is not None
        self.met: dict[str, str] = {}
        """Every secret that was redacted, by label."""
        for named in (launch.args, launch.headers, launch.settings, launch.location):
            with contextlib.suppress(InputError):  # The instance reports it, unless it has the variable where it runs.
                self.expand(named)
        self.of_user = self.without_shapes()
        self.refresh()

    def refresh(self) -> None:
        """Reads the files that hold the user's secrets, in the environment's folder and the workspace."""
        folders = dict.fromkeys(filter(None, (self._launch.root, self._launch.workspace)))
        self.read_files(folders)
        for folder in folders:
            self.learn(ignored_secrets(Path(folder)))

    def own_words(self, sources: dict[str, str]) -> list[str]:
        """The guessable values that the environment's own files spell out. There they are its words, by chance."""
        if not (values := list(filter(is_guessable, self.values.values()))):
            return []
        texts = [*sources.values(), dumps(self._launch.settings)]
        for name in {name for text in sources.values() for name in re.findall(r"""["'](\w[\w./-]*)["']""", text)}:
            if name.endswith(_DATA_SUFFIXES) and (path := Path(self._launch.root, name)).is_file():
                with contextlib.suppress(OSError), path.open(encoding="utf-8", errors="replace") as file:
                    texts.append(file.read(_MOST_DATA))
        return [value for value in values if any(value in text for text in texts)]

    def _find_shapes(self, text: str) -> list[Found]:
        """A token that a mask covers is one that the environment makes anew each time, and must stay for the mask."""
        if not (found := super()._find_shapes(text)) or not self.masks.patterns:
            return found
        masked = bytearray(len(text))
        for match in (match for pattern in self.masks.patterns for match in re.finditer(pattern, text)):
            masked[match.start() : match.end()] = b"x" * len(match[0])
        return [each for each in found if not all(masked[each.start : each.end])]


class Redactor:
    """Serves one instance."""

    def __init__(self, secrets: TargetSecrets, sources: dict[str, str]) -> None:
        self._secrets, self._of_user = copy.copy(secrets), copy.copy(secrets.of_user)
        self._use_sources(sources)
        self._inherited: dict[str, str] = {}
        """The secrets among the instance's own variables, by label."""
        self._issued: dict[str, str] = {}
        """The secrets that the agent was shown, by label."""
        self._shown: dict[str, Json] | None = None
        """The fields of the last step as the agent gets them, if the record's differ."""

    def copy(self) -> Redactor:
        """For a fork of its instance, which has not been reset."""
        other = copy.copy(self)
        other._secrets, other._of_user = copy.copy(self._secrets), copy.copy(self._of_user)
        other._inherited, other._issued = self._inherited.copy(), self._issued.copy()
        return other

    def _use_sources(self, sources: dict[str, str]) -> None:
        self._sources = sources
        if words := self._secrets.own_words(sources):
            self._secrets.forget(words)
            self._of_user.forget(words)

    def use_masks(self, masks: Masks) -> None:
        self._secrets.masks = masks

    def incoming(self, frame: Frame) -> Frame:
        secrets, message = self._secrets, frame.get("message") or {}
        if "variables" in message:
            self._learn(**message.pop("variables"))
        reply = message.get("ok")
        if isinstance(reply, dict) and "sources" in reply:
            self._use_sources(reply["sources"])
        if not secrets.may_be_in(frame.get("text") or dumps(frame)):
            return frame
        frame = frame | {"log": secrets.redact(frame.get("log", "")), "text": ""}
        if "ask" in message:
            # A file must come back exactly as it is, and a judge is asked what it would be asked in training.
            redacting = {"yaml": None, "model": self._of_user}.get(message["ask"], secrets)
            message = redacting.redact_json(message) if redacting else message
        elif isinstance(reply, dict) and "sources" in reply:
            message = {"ok": reply | {"description": secrets.without_shapes().redact_json(reply["description"])}}
        else:
            message = secrets.redact_json(message, secrets.met)
            if isinstance(reply, dict) and "step" in reply:
                self._note_shown(reply["step"], message["ok"]["step"])
        return frame | {"message": message} if message else frame

    def _learn(self, inherited: dict[str, str], added: list[str]) -> None:
        self._inherited |= inherited
        self._of_user.learn(inherited)
        self._secrets.learn(inherited)
        # By digest, since an environment that makes one up must not seem to repeat itself.
        self._secrets.learn({f"key {digest(value)}": value for value in added})
        self._use_sources(self._sources)

    def _note_shown(self, sent: dict[str, Json], recorded: dict[str, Json]) -> None:
        shown = {name: self._of_user.redact_json(sent[name]) for name in _SHOWN_FIELDS if name in sent}
        if any(value != recorded[name] for name, value in shown.items()):
            self._shown = shown
        if sent.get("tools"):
            recorded["tools"] = self._secrets.without_shapes().redact_json(sent["tools"])

    def outgoing(self, action: Action) -> Json:
        """The action as the environment is to get it. Raises InputError where a secret of it is not to be had."""
        if not (action.secrets or self._issued):
            return action.to_json()
        values = {label: value for label, value in self._issued.items() if _DIGEST.search(label)}
        values |= {label: self._value_of(label) for label in action.secrets}
        return filled(replace(action, secrets=()).to_json(), values)

    def sendable(self, actions: Sequence[Action]) -> list[Json]:
        """The first action, and those after it that need no secret which an earlier one may bring."""
        written = [self.outgoing(actions[0]), *(action.to_json() for action in actions[1:])]
        if MARK.search(dumps(written)):
            del written[next((at for at in range(1, len(written)) if MARK.search(dumps(written[at]))), len(written)) :]
        return written

    def _value_of(self, label: str) -> str:
        secrets, wanted = self._secrets, _DIGEST.search(label)
        # A download brings tasks and sessions of its own, which must not fetch it a secret that it was not given.
        known = secrets.met | self._inherited if secrets.is_download else secrets.values
        if label in known:
            return known[label]
        if wanted is None:
            name = re.sub(r"(\.\d+|\.url)+\Z", "", label)
            if secrets.is_download:
                raise InputError(
                    f"An action needs the secret from the variable {name}, which downloaded code is not given.",
                    f"To give it that secret, set WORKBENCH_SHARE={name}",
                )
            if value := os.environ.get(label, "").strip():
                self._learn({label: value}, [])
                return value
            state = "no longer holds one" if os.environ.get(name) else "is not set"
            raise InputError(
                f"An action needs the secret from the variable {name}, which {state}.",
                f"Secrets are not stored. Set it first: export {name}=…",
            )
        variables = (*known.values(), *(() if secrets.is_download else os.environ.values()))
        for text in (*variables, *self._sources.values()):
            secrets.redact(text, secrets.met)
        for value in (*list(secrets.met.values()), *variables):
            if digest(value) == wanted[1]:
                secrets.relabel(value, label)  # As the record has it, though a variable may hold it now.
                return value
        raise InputError(
            f"An action needs a secret that was not stored: <redacted {label}>.",
            "Put it in an environment variable of any name, and try again.",
        )

    def recorded(self, step: Step) -> tuple[Step, Step | None]:
        """A step that has been given its action: as it is to be stored, and as its agent knows it if that differs."""
        fields, self._shown, clean = self._shown, None, step
        secrets, action = self._secrets, step.action
        if (step.agent or step.replies) and secrets.may_be_in(_write([step.agent, step.replies])):
            replies = step.replies and tuple(
                replace(each, text=secrets.redact_json(each.text)) for each in step.replies
            )
            clean = replace(step, agent=secrets.redact_json(step.agent), replies=replies)
            if clean.agent != step.agent:  # A model must get its own message back unchanged.
                fields = {**(fields or {}), "agent": self._of_user.redact_json(step.agent)}
        if action is not None and secrets.may_be_in(dumps(written := action.to_json())):
            clean = replace(clean, action=redacted_action(action, secrets, secrets.met, self._issued))
            fields = {**(fields or {}), "action": self._of_user.redact_json(written)}
        if fields is None:
            return clean, None
        # Only now, since an observation may just repeat its action's secret.
        secrets.redact_json(fields.get("observation"), self._issued)
        shown = Step.from_json(fields)
        return clean, replace(clean, **{name: getattr(shown, name) for name in fields})


def redacted_action(action: Action, secrets: Secrets, met: dict[str, str], issued: dict[str, str]) -> Action:
    """With a mark for each secret, and with those listed that a replay must look up."""
    taken: dict[str, str] = {}
    clean = Action.from_json(secrets.redact_json(replace(action, secrets=()).to_json(), taken))
    met |= taken
    needed = (label for label in taken if not (label in issued and _DIGEST.search(label)))
    return replace(clean, secrets=tuple(dict.fromkeys((*action.secrets, *needed))))


def filled(value: Any, secrets: dict[str, str]) -> Json:
    """The value with the marks of these secrets turned back into them."""
    if isinstance(value, str):
        return MARK.sub(lambda mark: secrets.get(mark[1], mark[0]), value)
    if isinstance(value, list):
        return [filled(item, secrets) for item in value]
    if not isinstance(value, dict):
        return value
    if (data := bytes_in(value)) is not None:
        in_bytes = {label: secret.encode("utf-8", "replace").decode("latin-1") for label, secret in secrets.items()}
        return tag_bytes(filled(data.decode("latin-1"), in_bytes).encode("latin-1"))
    return {filled(key, secrets): filled(item, secrets) for key, item in value.items()}
