"""TextArena games, from the registry or from a class in a file."""

from workbench.frameworks.framework import Framework

FRAMEWORK = Framework(
    name="textarena",
    title="TextArena",
    host="textarena.host:TextArenaHost",
    module="textarena",
    scheme="textarena",
    form="id",
    requirement="textarena",
    tested=("0.7.4",),
)
