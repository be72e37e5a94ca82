"""The search for episodes that are paid wrongly. `checks/climbing.py` says which trials each check plays."""
