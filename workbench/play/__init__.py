"""Playing, replaying, branching, comparing and tracing episodes."""
