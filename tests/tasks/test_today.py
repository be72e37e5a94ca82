"""A regrade counts as today's only while nothing that it rested on has changed."""

import pytest

from tests.desk import edit, record
from workbench.model.target import Options
from workbench.tasks.regrade import regrade
from workbench.tasks.today import grade_title, rewards_today


@pytest.fixture
def regraded(desk, open_target, monkeypatch, tmp_path):
    monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path / "cache"))
    opened = open_target("desk")
    session = record(opened, "pay 400", "finish").session
    edit(desk / "rules.py", ">=", "==")
    opened.reload()
    assert not rewards_today(opened.workspace)
    list(regrade(opened, [session]))
    return opened, session


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [("rules.py", "==", "<="), ("cases.yaml", "40", "400"), ("environment.toml", "format = 1", "timeout = 9")],
)
def test_any_change_puts_it_out_of_date(desk, regraded, file, old, new):
    opened, session = regraded
    (grade,), today = opened.store.grades(session.id), rewards_today(opened.workspace)[session.id]
    assert (session.reward, today.reward, "(today's)" in grade_title(grade, today)) == (1, 0, True)
    edit(desk / file, old, new)
    assert not rewards_today(opened.workspace)
    list(regrade(opened, [session]))
    if file == "rules.py":  # The code that is loaded is no longer the code on disk.
        assert not rewards_today(opened.workspace)


def test_a_regrade_with_other_options_is_not_todays(regraded):
    opened, session = regraded
    list(regrade(opened, [session], given=Options(timeout=30)))
    newest = opened.store.grades(session.id)[-1]
    assert "may be out of date" in grade_title(newest, rewards_today(opened.workspace)[session.id])


@pytest.mark.slow
def test_the_commands_show_it(desk, regraded, cli):
    _, session = regraded
    header, row = (line.split() for line in cli("sessions", "list").out.splitlines())
    assert (header[-4:-2], row[-3:-1]) == (["return", "today"], ["1.00", "0.00"])
    assert "(today's), reward changed  0.00" in cli("sessions", "show", session.id).out
    edit(desk / "rules.py", "==", "<=")
    assert cli("sessions", "list", "--json").json["sessions"][0]["today"] is None
    assert "regrade on code" in (out := cli("sessions", "show", session.id).out) and "may be out of date" in out
