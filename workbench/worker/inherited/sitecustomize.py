"""Run by each Python that an environment starts, of any version, since this folder leads its PYTHONPATH.

It installs the guard on calls to models, but only once the program imports a client, as that takes time.
"""

import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))
_CLIENTS = (
    "http",
    "urllib.request",
    "urllib3",
    "requests",
    "httpx",
    "httpx2",
    "aiohttp",
    "botocore",
    "openai",
    "anthropic",
)


def _install_guard():  # type: ignore[no-untyped-def]
    """The program may have a `workbench` of its own, or none, so ours is gone again afterwards."""
    theirs = {name: sys.modules.pop(name) for name in list(sys.modules) if name.split(".")[0] == "workbench"}
    package = sys.modules["workbench"] = type(sys)("workbench")
    package.__path__ = [os.path.dirname(os.path.dirname(_HERE))]
    wrote, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        from workbench.worker import model_calls

        model_calls.inherit()
    except Exception:  # A file of the program's may hide a module of the standard library.
        pass
    finally:
        sys.dont_write_bytecode = wrote
        for name in [name for name in sys.modules if name.split(".")[0] == "workbench"]:
            del sys.modules[name]
        sys.modules.update(theirs)


class _OnFirstClient:
    waiting = True

    @classmethod
    def find_spec(cls, name, path=None, target=None):  # type: ignore[no-untyped-def]
        if name not in _CLIENTS or not cls.waiting:
            return None
        cls.waiting = False
        _install_guard()  # type: ignore[no-untyped-call]
        return sys.meta_path[0].find_spec(name, path, target)  # The guard's own finder, which this import has passed.


sys.path[:] = [each for each in sys.path if os.path.abspath(each) != _HERE]
if sys.version_info >= (3, 10):  # noqa: UP036
    sys.meta_path.insert(0, _OnFirstClient)

# The one that this file stands in front of. Python ignores the ImportError if there is none.
_this = sys.modules.pop("sitecustomize")
__import__("sitecustomize")
