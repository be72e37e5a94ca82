"""One episode of an exported environment, loaded and played by the same code as in the workbench."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
from multiprocessing.connection import Connection
from typing import Any

from workbench.model.action import Action
from workbench.model.errors import RunError
from workbench.model.failure import describe_failure
from workbench.model.secrets import Secrets
from workbench.model.step import Step
from workbench.model.target import Launch
from workbench.model.values import Json, untag, without_attributes
from workbench.worker import finding
from workbench.worker.host import Context, Host
from workbench.worker.loader import Loader
from workbench.worker.workdir import Workdir


class Instance:
    """Each `do_` method serves the request of that name."""

    _host: Host

    def __init__(self, folder: str) -> None:
        self._workdir = Workdir(folder)
        self._yaml: dict[str, str] = {}
        self._unanswered: str | None = None

    def do_load(self, launch: Json, variables: dict[str, str], yaml: dict[str, str]) -> Json:
        """`yaml` holds each file's value as JSON, by the digest of its text."""
        os.environ.clear()
        os.environ.update(variables)
        self._workdir.enter()
        self._yaml, target = yaml, Launch.from_json(launch)
        arguments = Secrets().expand(untag(target.args))
        Loader({}).install(target)
        host, candidate = finding.find_environment(target, self._workdir)
        self._host = host.open(candidate, Context(target, arguments, self._workdir.work, self._answer))
        description = self._host.describe()
        return {"tools": [tool.to_json() for tool in description.tools], "has_checks": bool(description.terms)}

    def do_reset(self, scenario: str | None, seed: int) -> Json:
        return self._reported(self._host.reset(scenario, seed))

    def do_step(self, action: Json) -> Json:
        parsed = Action.from_json(action)
        host = self._host
        return self._reported(host.step(parsed) if parsed.op is None else host.operate(parsed.op, parsed.args))

    def do_close(self) -> None:
        if hasattr(self, "_host"):
            self._host.close()

    def _answer(self, question: str, **details: Any) -> str:
        """Stands in for the app."""
        if question != "yaml":
            self._unanswered = details.get("term") or question
            raise RunError("An exported package has no way to ask a model.")
        parsed = self._yaml.get(hashlib.sha256(details["text"].encode()).hexdigest())
        if parsed is None:
            raise ValueError(f"{details['name']} has changed since it was exported. Export the environment again.")
        return parsed

    def _reported(self, step: Step) -> Json:
        # Even where the check caught the judge's error: its fallback is not what the workbench pays.
        if self._unanswered:
            return {"grader_failure": f"{self._unanswered}: An exported package has no way to ask a model."}
        if crashed := next((term for term in step.terms if term.crashed), None):
            return {"grader_failure": f"{crashed.name}: {crashed.reason}"}
        return {
            "observation": without_attributes(step.observation),
            "reward": step.reward,
            "terminated": step.terminated,
            "truncated": step.truncated,
            "error": step.error and step.error.kind,
            "scores": {term.name: term.score for term in step.terms if term.score is not None},
            "tools": None if step.tools is None else [tool.to_json() for tool in step.tools],
        }


def main(descriptor: int, folder: str) -> None:
    connection, instance = Connection(descriptor), Instance(folder)
    # A process that the environment starts must not hold the connection open after this one has died.
    os.set_inheritable(descriptor, False)
    os.register_at_fork(after_in_child=connection.close)
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            request = json.loads(connection.recv_bytes())
            try:
                reply = json.dumps(getattr(instance, f"do_{request.pop('do')}")(**request) or {})
            except BaseException as failure:
                error = describe_failure(failure)
                reply = json.dumps({"crash": error.message, "traceback": error.traceback})
            connection.send_bytes(reply.encode())
