"""Many targets of one framework on one warm worker, so that the framework is imported only once."""

import contextlib
import copy
import json
import os
import subprocess
from pathlib import Path
from unittest import mock

from workbench.drivers.templates import RecentTemplates
from workbench.model.target import Options
from workbench.play.open_target import OpenTarget
from workbench.targets.workspace import Workspace


@contextlib.contextmanager
def one_worker(folder, python, first_target):
    """Gives a function that opens a target with those arguments. Each instance is still a pristine fork."""
    with OpenTarget(Workspace(folder), first_target, Options(python=python), base=folder) as owner:

        def warm_worker(hash_seed):
            """Even an isolated one must read the other targets' files."""
            with mock.patch.dict(os.environ, WORKBENCH_SHARE=f"{folder},{Path(__file__).parent}"):
                return owner._spawner(hash_seed)

        class Guest(OpenTarget):
            def _start(self, resolved, hash_seed):
                spawner = copy.copy(warm_worker(hash_seed))
                # A template has loaded one target, so no other target may be forked from it.
                spawner._launch, spawner._templates = resolved.launch, RecentTemplates()
                spawner.close = spawner.drop_templates
                spawner._follow_changes = lambda: None
                return spawner

            def close(self):
                if self._spare:
                    self._spare[1].close()
                super().close()

        def opening(target, **arguments):
            return Guest(owner.workspace, str(target), Options(arguments, python), base=folder, store=owner.store)

        yield opening


def directly(python, script, request):
    """What a script answers, in JSON, when it runs the framework with nothing of ours."""
    command = [python, "-B", str(script), json.dumps(request)]
    done = subprocess.run(command, capture_output=True, text=True, env={"PYTHONHASHSEED": "0"}, check=False)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])
