"""An environment that leaks in every way, so that an instance which is not pristine shows it."""

SOURCE = """
import functools, json, os, random, sqlite3, tempfile
from os import listdir
from pathlib import Path

from workbench import Environment, check, tool

print("Loading.")
SEEN, TABLE = [], {"shared": [[1], [2]]}
LEDGER = Path(__file__).parents[1] / "ledger"
CARRIED = LEDGER.read_text() if LEDGER.exists() else ""
OWN_RANDOM = random.Random(7)
SCRATCH = Path(tempfile.mkdtemp())
(SCRATCH / "loaded.txt").write_text("as loaded")

@functools.cache
def cached():
    return []

def by_default(items=[]):
    return items

class Leaky(Environment):
    scenarios = "rows.jsonl"
    count = 0

    def __init__(self):
        print("Constructing.")
        self.kept = []
        self._database = sqlite3.connect(":memory:")
        self._database.execute("create table marks (mark)")

    def reset(self, scenario):
        self.part = TABLE["shared"][self.seed % 2]
        return self.everything()

    def everything(self):
        temporary = Path(tempfile.gettempdir())
        files = {str(each.relative_to(temporary)): each.is_file() and each.read_text() for each in temporary.rglob("*")}
        held = [SEEN, TABLE, Leaky.count, self.kept, cached(), by_default(), self.scenario, os.environ.get("LEAK")]
        rows = self._database.execute("select count(*) from marks").fetchone()
        return json.dumps([held, CARRIED, rows, files, sorted(listdir("..")), OWN_RANDOM.random()], sort_keys=True)

    @tool
    def leak(self, way: str):
        exec(WAYS[way], globals(), {"self": self})
        return self.everything()

    @check
    def size(self):
        return len(self.everything()) / 1000
"""
WAYS = {
    "global": "SEEN.append(1)",
    "inner": "self.part.append(3)",
    "class": "Leaky.count += 1",
    "attribute": "self.kept.append(1)",
    "cache": "cached().append(1)",
    "default": "by_default().append(1)",
    "row": "self.scenario['tags'].append(1); self.scenarios = ()",
    "variable": "os.environ['LEAK'] = 'set'",
    "database": "self._database.execute('insert into marks values (1)')",
    "file": "Path('left.txt').write_text('left')",
    "folder": "Path('../beside').mkdir(exist_ok=True)",
    "temporary": "os.close(tempfile.mkstemp()[0])",
    "added": "SCRATCH.joinpath('added.txt').write_text('added')",
    "changed": "SCRATCH.joinpath('loaded.txt').write_text('is changed')",
    "removed": "SCRATCH.joinpath('loaded.txt').unlink(missing_ok=True)",
    "outside": "LEDGER.write_text(CARRIED + 'x')",
    "raise": "SEEN.append(2); 1 / 0",
    "exit": "SEEN.append(3); os._exit(0)",
}
SCENARIOS = ("a", "b", "c")


def write_leaky(write):
    write("leaky/rows.jsonl", "".join(f'{{"id": "{name}", "tags": ["{name}"]}}\n' for name in SCENARIOS))
    return write("leaky/environment.py", f"{SOURCE}\nWAYS = {WAYS!r}\n")
