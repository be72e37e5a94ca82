"""The oldest Python that a worker supports, and the newest that the app does."""

import functools
import sys

from workbench.targets.building import Recipe

OLDEST, NEWEST = "3.10", "3.14"


@functools.cache
def python_with(version, *requirements):
    """uv takes that version from pyenv or PATH, and otherwise downloads it."""
    recipe = Recipe(requirements, versions=f"=={version}.*")
    return recipe.build(lambda message: print(message, file=sys.stderr))


def oldest_worker():
    return python_with(OLDEST, "pydantic", "gymnasium")


def newest_worker():
    return python_with(NEWEST, "pydantic", "gymnasium")
