"""The whole episode explained: terms, steps, and the state that was read."""

import json
from dataclasses import replace

import pytest

from tests.desk import record
from tests.expenses import APPROVALS, EXPENSES
from workbench.model.session import Recording
from workbench.play import scratch, why


def reads_of(opened, recording, term):
    index = len(recording.steps) - 1
    found = why.reads(recording, index, scratch.explain(opened, recording, index, term).trace)
    return {read.path: (read.text, read.written) for read in found}


def test_each_term_names_the_steps_that_paid_or_cost(write, open_target):
    recording = record(open_target(write("expenses.py", EXPENSES)), "approve C1", "approve C3", "finish")
    accounts = why.accounts(recording)
    assert [(each.key, each.story) for each in accounts] == [
        ("effort", "-0.10 on steps 1-2"),
        ("decided_well", "+0.666667 on step 3"),
        ("all_decided", "paid nothing on step 3"),
    ]
    assert sum(each.total for each in accounts) == pytest.approx(recording.session.reward)
    assert why.remainder(recording, accounts) == ""


def test_what_a_framework_does_not_tell_is_said(write, open_target):
    whole = record(open_target(write("expenses.py", EXPENSES)), "approve C1", "finish")

    def told(change):
        steps = [replace(step, terms=tuple(change(step.terms)), changes=()) for step in whole.steps]
        recording = Recording(whole.session, whole.description, None, steps)
        return recording, why.accounts(recording)

    assert "does not say how its reward is made up" in why.remainder(*told(lambda terms: ()))
    recording, accounts = told(lambda terms: (replace(term, contribution=None) for term in terms))
    assert (accounts[0].total, accounts[0].story) == (None, "scored 1.00 on step 1")
    assert why.remainder(recording, accounts).startswith("The terms account for 0.00 of 0.233333.")
    trace = scratch.explain(open_target("expenses.py"), whole, 2, "decided_well").trace
    assert why.reads(recording, 2, trace) == []
    assert why.caveats(recording, trace, []) == ["The session holds no state, so what the term read is not known."]


def test_reads_name_the_step_that_last_wrote_them(write, open_target):
    opened = open_target(write("expenses.py", EXPENSES))
    reads = reads_of(opened, record(opened, "approve C3", "approve C1", "finish"), "decided_well")
    assert list(reads.items())[:3] == [
        ("/decisions/C1", ('"approved"', 2)),
        ("/decisions/C3", ('"approved"', 1)),
        ("/decisions/C2", ("(absent)", 0)),
    ]
    assert reads["/claims/*/amount"] == reads["/@globals/expenses/LIMITS/*"] == ("3 values", 0)
    assert not any("unused" in path or "receipt" in path for path in reads)


PLACES = """
    import dataclasses, pathlib, sqlite3
    from workbench import Environment, check, tool

    LIMIT = 3

    @dataclasses.dataclass
    class Door:
        is_open: bool
        colour: str

    class Room(Environment):
        size = 2

        def reset(self, scenario):
            self.doors, self.visits = {7: Door(False, "red")}, [0]
            self.db = sqlite3.connect(":memory:")
            self.db.execute("CREATE TABLE t (v)")

        @tool
        def enter(self):
            self.doors[7].is_open = True
            self.visits.append(1)

        @tool
        def save(self):
            pathlib.Path("note.txt").write_text("hi")
            self.db.execute("INSERT INTO t VALUES (1)")

        @property
        def door(self):
            return self.doors[7]

        @check
        def done(self):
            rows = self.db.execute("SELECT * FROM t").fetchall()
            text = pathlib.Path("note.txt").read_text()
            return self.door.is_open + self.visits[-1] + len(rows) + len(text) + LIMIT + self.size
"""


def test_reads_of_objects_files_databases_and_globals(write, open_target):
    opened = open_target(write("room.py", PLACES))
    reads = reads_of(opened, record(opened, "enter", "save", "finish"), "done")
    assert {path: written for path, (_, written) in reads.items()} == {
        "/@files/note.txt": 2,
        "/db": 2,
        "/doors/7": 1,
        "/doors/7/is_open": 1,
        "/visits/1": 1,
        "/@globals/room/LIMIT": 0,
        "/@class/Room/size": 0,
    }


def test_an_inline_reward_says_that_it_covers_the_whole_step(open_target):
    opened = open_target("gym:CartPole-v1")
    recording = record(opened, "step 1", "step 0")
    trace = scratch.explain(opened, recording, 2, "reward").trace
    reads = why.reads(recording, 2, trace)
    assert any(read.path.endswith("/state") and read.written == 2 for read in reads)
    assert "whole step" in why.caveats(recording, trace, reads)[-1]


@pytest.mark.slow
def test_the_command_prints_the_terms_reads_and_passes(write, open_target, cli):
    source = write("expenses.py", EXPENSES)
    session = record(open_target(source), *APPROVALS).session.id
    rows = [" ".join(line.split()) for line in cli("sessions", "show", session, "--why").out.splitlines()]
    assert "effort -0.30 -0.10 on steps 1-3" in rows
    assert '/decisions/C2 "approved" step 2: approve claim=C2' in rows
    assert "for claim in self.claims: 3 passes" in rows
    assert any(row.startswith("2 ") and row.endswith("50 < 50 → False differs") for row in rows)

    (term,) = json.loads(cli("sessions", "show", session, "--why", "decided_well", "--json").out)["terms"]
    (loop,) = term["trace"]["calls"][0]["runs"][0]["inner"]
    assert (term["traced_step"], term["reads"][0]["written"], loop["count"], loop["focus"]) == (4, 3, 3, 1)
    assert "== effort on step 2" in cli("sessions", "show", session, "--why", "effort", "--step", 2).out
    wrong = cli("sessions", "show", session, "--why", "efort")
    assert (wrong.code, "Did you mean 'effort'?" in wrong.err) == (2, True)

    source.unlink()
    term = json.loads(cli("sessions", "show", session, "--why", "--json").out)["terms"][1]
    assert (term["total"], term["reads"], term["trace"]) == (pytest.approx(2 / 3), None, None)
    assert term["notes"][0].startswith("Not traced: ")
