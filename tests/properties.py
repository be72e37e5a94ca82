"""What the property tests share."""

import math

from hypothesis import HealthCheck, settings


def seeded(examples):
    """The same examples on every run and machine, however busy it is."""
    return settings(
        derandomize=True, database=None, deadline=None, max_examples=examples, suppress_health_check=list(HealthCheck)
    )


# Python calls many of these equal, and a careless format confuses more of them.
LOOKALIKES = [None, True, False, 0, 1, 1.0, 0.0, -0.0, math.nan, math.inf, 2**53 + 1, float(2**53), "", "1", "true"]
