"""Times calls of `true` through a bare Harbor environment. Each line of input asks for a median of that many."""

import asyncio
import statistics
import sys
import tempfile
import time
from pathlib import Path

from harbor.models.task.task import Task
from harbor.models.trial.paths import TrialPaths

from workbench.frameworks.harbor.bubblewrap.environment import BubblewrapEnvironment


async def main(task, base, folder):
    parts = (task.paths.environment_dir, task.name, "bare", TrialPaths(Path(folder)), task.config.environment)
    environment = BubblewrapEnvironment(*parts, base=base, cache=folder)
    await environment.start(force_build=False)
    for line in sys.stdin:
        times = []
        for _ in range(int(line)):
            started = time.perf_counter()
            await environment.exec("true")
            times.append(time.perf_counter() - started)
        print(statistics.median(times), flush=True)
    await environment.stop(delete=True)


with tempfile.TemporaryDirectory() as folder:
    asyncio.run(main(Task(sys.argv[1]), sys.argv[2], folder))
