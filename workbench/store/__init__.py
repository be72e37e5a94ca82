"""Sessions in SQLite. docs/reference/formats.md describes the tables."""
