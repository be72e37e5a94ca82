"""One folder for each framework that the workbench opens."""
