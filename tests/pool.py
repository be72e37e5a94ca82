"""What the tests of local processes and of Ray share: tasks of every fate, and a step that waits to be killed."""

import os
import signal
import threading
from pathlib import Path

from tests.desk import edit
from tests.model_server import calls
from tests.waiting import until

TASK = "format: 1\nenvironment: desk\nsteps: [pay {}, finish]\nexpect: {}\n"
TRAP = """
def spring(folder):
    try:
        os.rename(folder + "/armed", folder + "/sprung")
    except OSError:
        return
    with open(folder + "/pid", "w") as file:
        file.write(str(os.getpid()))
    time.sleep(600)
"""


def write_tasks(write):
    """In the order of their names: passed, failed on a pin, failed on a bound, a crashed grader, a broken file."""
    expectations = [(40, "{reward: 1}"), (5, "{reward: 1}"), (40, "{reward: {max: 0}}"), (7, "{reward: 0}"), (1, "[")]
    return [write(f"environments/desk/tasks/{n}.task.yaml", TASK.format(*each)) for n, each in enumerate(expectations)]


def crash_on_seven(desk):
    edit(desk / "rules.py", "    return", "    assert paid != 7, '<b>&\\x00\\x1b]]>\\ud800\\uffff'\n    return")


class Trap:
    """Once armed, the next `pay` of `amount` or more hangs, and only that one."""

    def __init__(self, desk, folder, amount=0):
        self._folder = folder
        (desk / "trap.py").write_text(f"import os, time\n{TRAP}")
        springing = f"amount >= {amount} and trap.spring({str(folder)!r}); self.paid += amount"
        edit(desk / "environment.py", "self.paid += amount", springing)
        edit(desk / "environment.py", "import rules", "import rules, trap")

    def arm(self):
        (self._folder / "pid").write_text("")
        (self._folder / "armed").touch()

    def caught(self):
        """The process id of the instance that hangs."""
        return int(until((self._folder / "pid").read_text, "the trap"))

    def kill_when_caught(self, command):
        """Kills the nearest ancestor of the hanging instance that has this in its command line."""

        def kill():
            pid = self.caught()
            while command not in Path(f"/proc/{pid}/cmdline").read_text():
                pid = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])
            os.kill(pid, signal.SIGKILL)
            killed.append(pid)

        killed = []
        self.arm()
        threading.Thread(target=kill, daemon=True).start()
        return killed


def pay_once(request):
    return "Done." if request["messages"][-1]["role"] == "tool" else calls(("pay", {"amount": 40}))


def send_one(context, job):
    ref, action = job
    with context.opened(ref).begin() as episode:
        episode.send(action)
