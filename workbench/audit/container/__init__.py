"""The audit where the agent has a shell in a container, and a program then grades the files that it left."""
