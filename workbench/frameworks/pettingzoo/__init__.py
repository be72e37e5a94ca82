"""PettingZoo games, by turns or in parallel, from a module or from a class in a file."""

from workbench.frameworks.framework import Framework

FRAMEWORK = Framework(
    name="pettingzoo",
    title="PettingZoo",
    host="pettingzoo.host:PettingZooHost",
    module="pettingzoo",
    scheme="pettingzoo",
    form="id",
    requirement="pettingzoo[classic]",
    tested=("1.28.0",),
)
