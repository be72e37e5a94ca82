"""The home screen: environments, sessions and tasks."""
