"""The one way in which long runs fan out: plain jobs and a module-level function, here, in processes or on Ray."""
