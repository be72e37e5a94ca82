"""A small root file system for Harbor's tasks, with bash, Python and pytest. Run this module to build it."""

import fcntl
import functools
import shutil
import subprocess

from uv import find_uv_bin

from workbench.targets.building import cache_folder

PACKAGES = ("pytest==8.4.1", "pytest-json-ctrf==0.3.5")


@functools.cache
def base_folder():
    """It needs Debian's debootstrap, and root."""
    base = cache_folder() / "harbor-test-base-1"
    base.parent.mkdir(parents=True, exist_ok=True)
    with base.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not base.exists():
            shutil.rmtree(draft := base.with_suffix(".draft"), ignore_errors=True)
            include = "--include=python3,python-is-python3,procps"
            subprocess.run(
                ["debootstrap", "--variant=minbase", include, "bookworm", draft], check=True, capture_output=True
            )
            target = ["--python-version", "3.11", "--target", draft / "usr/lib/python3/dist-packages"]
            subprocess.run(
                [find_uv_bin(), "pip", "install", "-q", "--link-mode", "copy", *target, *PACKAGES], check=True
            )
            subprocess.run(["chroot", draft, "python3", "-m", "compileall", "-q", "/usr/lib/python3"], check=True)
            draft.rename(base)
    return base


if __name__ == "__main__":
    print(base_folder())
