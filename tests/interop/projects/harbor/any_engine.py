"""Plays commands through Harbor's interface alone, as on Docker. Prints each observation, its changes and the state."""

import json
import sys

from workbench.frameworks.harbor import shell, trial
from workbench.frameworks.harbor.host import HarborHost
from workbench.model.action import Action
from workbench.model.target import Launch
from workbench.worker.host import Context

task, base, timeout, *commands = sys.argv[1:]
shell.BubblewrapEnvironment = trial.BubblewrapEnvironment = type("NoSuchEngine", (), {})
host = HarborHost(task, Context(Launch("harbor", task, task), {"base": base}, ".", lambda *_, **__: float(timeout)))
host.reset(None, 0)
print(json.dumps(host.files.whole()))
for command in commands:
    observation = host.step(Action.call("bash", {"command": command})).observation
    print(json.dumps([observation, [change.to_json() for change in host.files.changes()]]))
host.close()
