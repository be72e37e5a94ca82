"""Finding, reading and varying answers."""
