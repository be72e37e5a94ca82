"""A verifiers v1 package."""

from __future__ import annotations

from workbench.exports import package
from workbench.exports.contents import Contents, Loss
from workbench.exports.folder import Export

_USAGE = """
## Run it

```sh
uv pip install .
vf-eval {id} --model MODEL --client.base-url URL --client.api-key-var VARIABLE --no-push
```

Without `--no-push`, verifiers uploads the run. `--env.taskset.seeds N` plays each scenario with N seeds.
Each episode runs in a process of its own on this machine, with no sandbox.
The reward is `episode_return`, and each term is a metric.
"""


def build(contents: Contents) -> Export:
    name = contents.package
    files = {
        **package.package_files(contents, name),
        f"{name}/__init__.py": package.TEMPLATES / "verifiers_taskset.py",
        "pyproject.toml": package.pyproject(contents, ["verifiers>=0.4.0,<0.5", "aiohttp"], ">=3.11"),
    }
    losses = [
        *package.losses(contents),
        Loss("Only the package's own harness can play it, since no other hands over a whole turn."),
        Loss(
            "An empty reply stands for finish.",
            contents.tasks_with(lambda action: action.say == "" and not action.calls),
        ),
    ]
    if any(term.every_step for term in contents.description.terms):
        losses.append(Loss("verifiers takes one reward for an episode, so per-step rewards arrive as their sum."))
    if not contents.description.terms:
        losses.append(Loss("The environment has no checks, so verifiers reports each episode's scoring as failed."))
    return Export(files, losses, _USAGE.format(id=name.replace("_", "-")), "uv pip install .")
