"""Starting a target's worker where its options say: here, in a sandbox, or behind a command."""

from __future__ import annotations

from dataclasses import replace

from workbench.drivers import containers, isolation
from workbench.drivers.spawner import Spawner
from workbench.drivers.worker_process import WorkerProcess
from workbench.frameworks.registry import framework_of
from workbench.targets import interpreters
from workbench.targets.building import Progress
from workbench.targets.resolving import ResolvedTarget

DEFAULT_TIMEOUT = 60.0


def start_worker(resolved: ResolvedTarget, hash_seed: int, progress: Progress) -> Spawner:
    options, timeout = resolved.options, resolved.options.timeout or DEFAULT_TIMEOUT
    if in_container := framework_of(resolved.launch.scheme).in_container:
        containers.check_options(options, resolved.launch)
    if options.runs_elsewhere:
        from workbench.drivers import remote_process

        remote_process.check_route(options, resolved.launch)
    isolation.check_variables(resolved.launch)
    chosen = interpreters.choose(resolved, progress)
    launch = replace(resolved.launch, server_python=chosen.server)
    if not options.runs_elsewhere:
        if in_container:
            return Spawner(
                lambda: containers.ContainerWorker(chosen.worker, launch, hash_seed), launch, timeout, progress
            )
        if isolation.is_isolated(launch):
            return isolation.IsolatedSpawner(chosen.worker, launch, hash_seed, timeout)
        return Spawner(lambda: WorkerProcess(chosen.worker, launch, hash_seed), launch, timeout)
    route = (
        remote_process.launched(options.launch) if options.launch else remote_process.sandboxed(chosen.worker, launch)
    )
    return Spawner(lambda: remote_process.RemoteProcess(route, launch, hash_seed), launch, timeout, progress)
