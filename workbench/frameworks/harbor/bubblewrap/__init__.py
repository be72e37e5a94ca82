"""A Harbor environment for Linux machines that have no container engine."""
