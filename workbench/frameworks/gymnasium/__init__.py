"""Gymnasium environments."""

from workbench.frameworks.framework import Framework

FRAMEWORK = Framework(
    name="gymnasium",
    title="Gymnasium",
    host="gymnasium.host:GymHost",
    module="gymnasium",
    scheme="gym",
    form="id",
    requirement="gymnasium",
    tested=("1.4.0",),
)
