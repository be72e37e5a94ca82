"""What to say of an instance whose process ended in the middle of a request."""

from __future__ import annotations

import re
import signal
from dataclasses import replace
from typing import Any

from workbench.model.description import Source
from workbench.model.failure import is_user_code
from workbench.model.step import ErrorKind, StepError

_DUMPED_FRAME = re.compile(r'^  File "(.+)", line (\d+) in (.+)$', re.MULTILINE)


def exit_error(frame: dict[str, Any], stopped: ErrorKind | None, log: str, root: str) -> StepError:
    code = frame["exit"]
    how = f"exited with status {code}"
    if code < 0:
        how = f"was killed by {signal.Signals(-code).name if -code in list(signal.Signals) else -code}"
    message = f"The environment's process {how}."
    if frame.get("worker"):
        message = f"The worker {how}. {''.join(frame['log'].strip().splitlines()[-1:])}".strip()
    elif limit := frame.get("memory_limit"):
        message = f"The environment used over {limit / 2**30:.3g} GB of memory. WORKBENCH_MEMORY_GB sets that limit."
    elif frame.get("garbled"):
        message = "The environment wrote to its line to the app. Does it fork, or write to a descriptor not its own?"
    elif stopped:
        message = "The step did not stop when asked, so its process was killed."
    # faulthandler wrote the stack to the log, innermost frame first. Python 3.14 adds the C stack after it.
    dump = log.rpartition("Fatal Python error")[2].rpartition("Current thread 0x")[2].partition("\n\n")[0]
    frames = [Source(file, int(line), name) for file, line, name in _DUMPED_FRAME.findall(dump) if is_user_code(file)]
    stack = "".join(f'  File "{frame.file}", line {frame.line}, in {frame.function}\n' for frame in reversed(frames))
    traceback = f"Traceback (most recent call last):\n{stack}{message}\n" if frames else ""
    source = replace(frames[0], file=frames[0].file.removeprefix(root + "/")) if frames else None
    return StepError(stopped or "crash", message, traceback, source)
