"""The real `serve` command on a free loopback port."""

import contextlib
import json
import os
import subprocess
import sys

from tests.waiting import until


@contextlib.contextmanager
def serving(folder, *arguments, **variables):
    """Gives the address that it prints."""
    command = [sys.executable, "-m", "workbench", "serve", *map(str, arguments), "--port", "0"]
    variables = {**os.environ, "WORKBENCH_DIR": str(folder), "XDG_CONFIG_HOME": str(folder), **variables}
    log = folder / f"serve-{os.urandom(4).hex()}.log"
    with log.open("w") as output, subprocess.Popen(command, env=variables, cwd=folder, stderr=output) as process:
        try:
            until(lambda: "Serving" in log.read_text() or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            yield log.read_text().split(" at ")[-1].split()[0]
        finally:
            process.terminate()
            try:
                process.wait(60)
            finally:
                process.kill()


def exchange(socket, kind, **data):
    socket.send(json.dumps({"type": kind, "data": data}))
    return json.loads(socket.recv(60))["data"]
