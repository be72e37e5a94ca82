"""Timing programs in a pseudo-terminal. It looks for bytes, since emulating the screen would cost more than they do."""

import contextlib
import os
import statistics
import sys
import time

import pexpect

WORKBENCH = (sys.executable, "-m", "workbench")


@contextlib.contextmanager
def running(*command):
    program, *arguments = map(str, command)
    variables = {**os.environ, "TERM": "xterm-256color"}
    process = pexpect.spawn(program, arguments, dimensions=(40, 120), env=variables, timeout=120, maxread=1 << 16)
    process.delaybeforesend = process.delayafterread = None
    try:
        yield process
        process.send("\x11")
        process.expect(pexpect.EOF)
    finally:
        process.close(force=True)


def drain(process, quiet=0.3):
    """Read until the program has drawn nothing for a while."""
    process.buffer = b""
    with contextlib.suppress(pexpect.TIMEOUT):
        while True:
            process.read_nonblocking(1 << 16, quiet)


def seconds_to_answer(command, ready, keys, answer):
    """From the start until the program, sent the keys once it shows `ready`, shows `answer`."""
    started = time.perf_counter()
    with running(*command) as process:
        process.expect_exact(ready)
        process.send(keys)
        process.expect_exact(answer)
        return time.perf_counter() - started


def medians(rounds, *measures):
    """The measures take turns, so that a busy moment hits them all. The first round only warms caches."""
    samples = [[measure() for measure in measures] for _ in range(rounds + 1)][1:]
    return [statistics.median(column) for column in zip(*samples, strict=True)]
