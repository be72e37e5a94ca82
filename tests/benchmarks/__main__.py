"""Prints each benchmark, with both sides measured in this run: `make bench`, or `make bench ARGS=startup`."""

import compileall
import importlib
import os
import sys
import tempfile
from pathlib import Path

import workbench

NAMES = (
    "startup",
    "reload",
    "regrade",
    "frameworks",
    "capture",
    "step",
    "harbor",
    "episodes",
    "replay",
    "script",
    "serve",
    "policies",
    "library",
    "scenarios",
    "filters",
    "importing",
    "paint",
    "trace",
    "kills",
)

compileall.compile_dir(Path(workbench.__file__).parent, quiet=1)
for name in sys.argv[1:] or NAMES:
    if name not in NAMES:
        sys.exit(f"There is no benchmark '{name}'. Choose from: {', '.join(NAMES)}")
    benchmark = importlib.import_module(f"tests.benchmarks.{name}")
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(WORKBENCH_DIR=folder, XDG_CONFIG_HOME=folder)
        print(f"\n{benchmark.__doc__.splitlines()[0]}")
        benchmark.main(Path(folder))
