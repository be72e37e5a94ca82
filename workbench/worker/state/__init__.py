"""Reads an environment's state as tagged JSON without running any of its code."""
