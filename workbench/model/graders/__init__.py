"""OpenAI's RFT graders: the file format, and the scoring that needs no library and runs none of the file's code."""

SECONDS_ALLOWED = 120.0
"""For a python grader, as on the hosted service. Here, so that naming a target loads no more of this package."""
