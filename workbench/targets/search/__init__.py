"""Finding the environment in a folder by reading its Python files. None of them is run."""
