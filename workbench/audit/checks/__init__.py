"""The audit's checks. None of them knows anything about a particular environment. See `registry.py`."""
