"""The row of data that a session's scenario was made from."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from workbench.drivers.worker_driver import Driver
from workbench.frameworks.registry import framework_named
from workbench.model import pointer
from workbench.model.errors import InputError
from workbench.model.session import Recording
from workbench.model.values import MARKER_TAGS, is_cut, untag


def row_of(recording: Recording, instance: Callable[[], Driver]) -> dict[str, Any]:
    """Empty where there are no scenarios. The SDK's rows are not recorded, so they come from today's `instance`."""
    scenario, framework = recording.session.scenario, framework_named(recording.description.framework)
    row = pointer.lookup(recording.state_at(0), f"/{framework.row_key}") if framework.row_key else None
    if isinstance(row, dict) and not is_cut(row):
        return {key: value for key, value in untag(row).items() if key not in MARKER_TAGS}
    if scenario is None:
        return {}
    if not framework.host_has_rows:
        raise InputError(f"The session does not hold the row of scenario '{scenario}'.")
    driver = instance()
    try:
        row = driver.scenario_row(scenario)
    finally:
        driver.close()
    if not isinstance(row, dict):
        raise InputError(f"{recording.session.target} no longer has the scenario '{scenario}'.")
    return row
