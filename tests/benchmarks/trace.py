"""Why this reward, where the reward loops 100,000 times and one pass differs (one run each; Linux only)."""

import time

from tests.benchmarks.paint import peak_megabytes
from tests.benchmarks.timing import WORKBENCH, drain, running
from workbench import open_episode

ENVIRONMENT = """
import resource
from workbench import Environment, check

def is_fine(order):
    return order["paid"] <= order["due"]

class Orders(Environment):
    @check
    def fine(self):
        orders = ({"id": n, "due": 40, "paid": 41 if n == 73_000 else 40} for n in range(100_000))
BODY
        used = resource.getrusage(resource.RUSAGE_SELF)
        return score, f"instance {used.ru_maxrss // 1024} MB and {used.ru_utime + used.ru_stime:.0f} s of CPU"
"""
BODIES = {
    "sum(… for …)": ['score = sum(order["paid"] <= order["due"] for order in orders)'],
    "for, with a helper": ["score = 0", "for order in orders:", "    if is_fine(order):", "        score += 1"],
}


def main(folder):
    for number, (name, body) in enumerate(BODIES.items()):
        file = folder / f"orders{number}.py"
        file.write_text(ENVIRONMENT.replace("BODY", "\n".join(" " * 8 + line for line in body)))
        with open_episode(str(file)) as episode:
            episode.step("finish")
        with running(*WORKBENCH, "play", "--session", episode.session["session"]) as process:
            process.expect_exact("Resumed")
            drain(process)
            started = time.perf_counter()
            process.send("\x19")
            process.expect_exact("73,001")
            seconds = time.perf_counter() - started
            process.send("g")
            process.expect(r"instance \d+ MB and \d+ s of CPU")
            print(f"  {name:20}{seconds:5.1f} s, app {peak_megabytes(process):.0f} MB, {process.after.decode()}")
