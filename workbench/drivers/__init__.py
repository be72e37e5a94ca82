"""The worker's client: the Driver, and the processes behind it."""
