"""Choosing the model or policy that plays."""

from __future__ import annotations

import os

from textual import on
from textual.app import ComposeResult
from textual.widgets import Button, Input, Static

from workbench.agents.policies import PolicyPlan, is_policy
from workbench.llm.endpoint import Endpoint
from workbench.model.errors import InputError
from workbench.targets import keys
from workbench.ui import display
from workbench.ui.screens.dialog import Dialog, buttons, error_text, labelled
from workbench.ui.settings import load_settings, save_setting


class ModelDialog(Dialog[Endpoint | PolicyPlan]):
    def __init__(self) -> None:
        super().__init__("A model in the seat")
        saved = {"base_url": os.environ.get("OPENAI_BASE_URL", ""), **load_settings()}
        examples = {"model": "", "base_url": "http://127.0.0.1:8080/v1", "key_variable": "MY_API_KEY"}
        self._fields = {
            name: Input(display.line(str(saved.get(name, ""))).plain, example, compact=True)
            for name, example in examples.items()
        }
        self._saved = {name: field.value for name, field in self._fields.items()}
        self._advice = Static(display.hint("Any OpenAI-compatible endpoint. Name the key's variable, not the key."))

    def compose_body(self) -> ComposeResult:
        yield from map(labelled, ("Model", "Base URL", "Key in"), self._fields.values())
        yield self._advice
        yield Static(display.hint("Or a policy as the model: random, reference, FILE.py:NAME, a2a:URL."))
        yield buttons("Play")

    @on(Input.Changed)
    def _drop_saved_key(self, event: Input.Changed) -> None:
        """A key that was named for another address must not be sent to this one."""
        key, saved = self._fields["key_variable"], self._saved
        is_moved = event.input is self._fields["base_url"] and keys.origin(event.value) != keys.origin(
            saved["base_url"]
        )
        if is_moved and key.value == saved["key_variable"]:
            key.value = saved["key_variable"] = ""

    @on(Input.Submitted)
    @on(Button.Pressed, "#confirm")
    def _confirm(self) -> None:
        typed = {name: field.value.strip() for name, field in self._fields.items()}
        if is_policy(typed["model"]):
            self.close(PolicyPlan(typed["model"]))
            return
        if missing := next((name for name in ("model", "base_url") if not typed[name]), None):
            self._fields[missing].focus()
            return
        try:
            endpoint = Endpoint.named(typed["model"], typed["base_url"], key_variable=typed["key_variable"] or None)
        except InputError as error:
            self._advice.update(error_text(error))
            return
        for name, value in typed.items():
            save_setting(name, value)
        self.close(endpoint)
