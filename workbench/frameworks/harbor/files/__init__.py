"""The files that each command changed in the container, as hidden state."""
