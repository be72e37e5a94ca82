"""Finding faults in an environment's rewards and resets, and testing whether its tasks protect the grader."""
