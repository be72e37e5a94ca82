"""A counter's answers, which give the count twice: a screen read in mid-frame can splice an old number and a new."""

import re

ANSWER = "count-{0}={0}, done"


def counts_in(text):
    return [int(count) for count in re.findall(r"count-(\d+)=\1, done", text)]
