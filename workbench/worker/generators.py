"""The process-wide random generators, which a fork inherits."""

from __future__ import annotations

import sys

MODULES = ("random", "numpy.random", "torch")


def reseed() -> None:
    """Else an unseeded environment would seem to repeat. Python reseeds `random` itself."""
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
    if torch := sys.modules.get("torch"):
        torch.seed()


def state_of(name: str) -> object:
    """None for a module of the user's that only has the name."""
    module = sys.modules[name]
    try:
        if name == "numpy.random":
            return [each.tobytes() if hasattr(each, "tobytes") else each for each in module.get_state()]
        return module.getstate() if name == "random" else module.get_rng_state().tolist()
    except AttributeError:
        return None
