"""What an agent can read and write through an environment's own tools, and what it might forge with them."""
