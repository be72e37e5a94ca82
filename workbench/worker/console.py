"""Python typed by the user, run against a scratch instance's state."""

from __future__ import annotations

import ast
import pprint
from typing import Any

from workbench.model.failure import Interruption, describe_failure
from workbench.model.text import clip
from workbench.model.trace import Evaluation
from workbench.worker.host import Host

_LONGEST_VALUE = 20_000


class _Names(dict[str, Any]):
    """The console's own variables, then the environment's attributes as they are now, then its module's globals."""

    def __init__(self, host: Host) -> None:
        super().__init__(self=host.subject, env=host.subject)
        self._host = host

    def __missing__(self, name: str) -> Any:
        for space in (self._host.attributes(), *map(vars, self._host.modules())):
            if name in space:
                return space[name]
        raise KeyError(name)


class Console:
    def __init__(self, host: Host) -> None:
        self._names = _Names(host)

    def evaluate(self, code: str) -> Evaluation:
        try:
            statements = ast.parse(code, "<console>").body
            last = statements.pop() if statements and isinstance(statements[-1], ast.Expr) else None
            exec(compile(ast.Module(statements, []), "<console>", "exec"), self._names)
            if not isinstance(last, ast.Expr):
                return Evaluation()
            value = self._names["_"] = eval(compile(ast.Expression(last.value), "<console>", "eval"), self._names)
            return Evaluation(clip(pprint.pformat(value, sort_dicts=False), _LONGEST_VALUE))
        except (Exception, SystemExit, Interruption) as failure:
            return Evaluation(error=describe_failure(failure).message)
