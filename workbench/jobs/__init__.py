"""Long runs as many small jobs, which run in threads, in processes or on Ray."""
