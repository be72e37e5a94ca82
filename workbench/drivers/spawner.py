"""Where instances come from: a template if one is free, and else a new load."""

from __future__ import annotations

import threading
from collections.abc import Callable

from workbench.drivers.redactor import Redactor, TargetSecrets
from workbench.drivers.templates import RecentTemplates
from workbench.drivers.worker_driver import Driver
from workbench.drivers.worker_process import WorkerProcess
from workbench.model.cancellation import Cancelled
from workbench.model.target import InstanceSetup, Launch
from workbench.targets.building import Progress


class Spawner:
    """A source of pristine instances, safe to use from several threads."""

    def __init__(
        self, start: Callable[[], WorkerProcess], launch: Launch, timeout: float, progress: Progress | None = None
    ) -> None:
        self._start, self._progress = start, progress
        self._launch, self._timeout = launch, timeout
        self.has_side_effects = bool(launch.servers)
        """Whether playing costs money or acts on something that others can see. If so, nothing is replayed unasked."""
        self._lock = threading.Lock()
        self._closed = False
        self._process = self._start()
        self._secrets = TargetSecrets(launch)
        self._templates = RecentTemplates()

    def spawn(self, setup: InstanceSetup) -> Driver:
        """A new instance that has never been reset. Raises RunError or InputError if it cannot be loaded."""
        with self._lock:
            if self._closed:
                raise Cancelled
            if not self._process.alive:
                self._process = self._start()
            process = self._process
        if not setup.sources:
            process.refresh_files()
            self._secrets.refresh()
        templates = self._templates.fitting(process, setup)
        while template := templates.take():
            line, redactor = (template.number, template.inbox), template.redactor.copy()
            driver = Driver(process, line, self._launch, self._timeout, redactor, templates)
            if driver.load_from(template, setup):
                templates.note_use()
                return driver
        redactor = Redactor(self._secrets, setup.sources)
        driver = Driver(process, process.spawn(), self._launch, self._timeout, redactor, templates)
        driver.progress = self._progress
        driver.load(setup)
        return driver

    def drop_templates(self) -> None:
        """Have the instances that follow load for themselves again."""
        self._templates.drop()

    def close(self) -> None:
        """End every instance."""
        with self._lock:
            self._closed = True
        self._process.close()
