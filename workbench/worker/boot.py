"""The worker's entry point, run as a script by an interpreter that need not have this package installed."""

import sys

if sys.version_info < (3, 10):  # noqa: UP036
    sys.exit("The environment's interpreter must be Python 3.10 or later, and this is " + sys.version.split()[0] + ".")

if not getattr(sys.flags, "safe_path", False):
    del sys.path[0]  # This folder, whose modules must not shadow anyone's.

import importlib.util
import os

PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
RUNTIME = ("model", "sdk", "worker", "frameworks")
FOR_THE_APP = ("open_episode", "read_session")


class RuntimeOnly:
    """Refuses the parts of the package that need the app's dependencies."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        parts = name.split(".")
        if parts[0] == "workbench" and len(parts) > 1 and parts[1] not in RUNTIME:
            raise ModuleNotFoundError(name + " is not available inside an environment.", name=name)


def load_package() -> None:
    """Import the package by location: putting its parent on sys.path would expose the app's site-packages."""
    spec = importlib.util.spec_from_file_location("workbench", os.path.join(PACKAGE, "__init__.py"))
    assert spec is not None and spec.loader is not None
    sys.modules["workbench"] = package = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)
    package.__all__[:] = [name for name in package.__all__ if name not in FOR_THE_APP]  # For `import *`.
    sys.meta_path.insert(0, RuntimeOnly)


if __name__ == "__main__":
    load_package()
    from workbench.worker.parent import main

    main(sys.argv[1:])
