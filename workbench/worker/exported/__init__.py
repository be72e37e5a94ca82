"""The worker of an exported package, which has no app to talk to. `exports/templates/instances.py` starts it."""
