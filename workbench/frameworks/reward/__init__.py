"""TRL's and verl's reward functions with their rows, and the classes of TRL's `environment_factory`."""

from pathlib import Path

from workbench.frameworks.framework import Framework


def _is_file(path: Path, name: str | None) -> bool:
    from workbench.frameworks.reward.script import holds_rewards

    return holds_rewards(path, name)


FRAMEWORK = Framework(
    name="reward functions",
    title="TRL or verl reward functions",
    host="reward.host:RewardHost",
    scheme="reward",
    form="function",
    is_file=_is_file,
    # No `requirement`: the trainers bring torch, and most reward functions need neither.
    rows_argument="data",
    row_key="dataset_row",
)
