"""The slowest tests run a few of their cases, or all of them with WORKBENCH_TEST_EVERY_WAY=1."""

import os

EVERY_WAY = bool(os.environ.get("WORKBENCH_TEST_EVERY_WAY"))


def usually(*cases, also):
    return [*cases, *also] if EVERY_WAY else list(cases)
