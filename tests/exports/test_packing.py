"""Which files an export takes, and when it stops."""

import importlib
import subprocess
from dataclasses import replace

import pytest

from workbench.exports import folder, package
from workbench.exports.contents import gather
from workbench.exports.usage import Usage
from workbench.model import limits
from workbench.model.errors import InputError
from workbench.play.open_target import OpenTarget
from workbench.targets.ignored import ignored_by_git
from workbench.targets.workspace import Workspace

KEY = "sk_" + "live_" + "made1up2" * 3
SOURCE = """
import os
from pathlib import Path
from workbench import Environment, check, tool

HERE = Path(__file__).parent

class Shop(Environment):
    scenarios = [{{"id": "a", "prompt": "Go."}}, {{"id": "b", "prompt": "Go."}}]

    def reset(self, scenario):
        self.paid = 0
        {reset}

    @tool
    def look(self, name: str):
        {step}

    @check
    def pays(self):
        return self.paid
"""


def fill(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def shop(tmp_path, files=(), reset="", step="pass"):
    own = {"environment.py": SOURCE.format(reset=reset, step=step), "environment.toml": 'target = "environment.py"'}
    return fill(tmp_path / "shop", own | dict(files))


def gathered(root):
    with OpenTarget(Workspace(root.parent), str(root)) as opened:
        return gather(opened)


FILES = ("a.csv", "b.csv", "notes.txt", "data/x.json", "data/y.json", "data/deep/z.txt", "lib/__init__.py", "lib/m.py")


@pytest.mark.parametrize(
    ("code", "used"),
    [
        ('"""Not a.csv."""\nimport sys; sys.path.insert(0, str(HERE))', ""),
        ("open('a.csv')", "a.csv"),
        ("DATA = HERE / 'data'\ndef f(): return (DATA / 'x.json').read_text()", "data/x.json"),
        ("def f(n): return HERE / f'{n}.csv'", "a.csv b.csv"),
        ("def f(n): return os.path.join(os.path.dirname(__file__), 'data', n + '.json')", "data/x.json data/y.json"),
        ("def f(n): return HERE / ('%s.csv' % n)", "a.csv b.csv"),
        ("def f(n): return HERE / '{}.csv'.format(n)", "a.csv b.csv"),
        ("def f(n): return (HERE / n).with_suffix('.csv')", "a.csv b.csv"),
        ("connect(f'sqlite:///{HERE}/a.csv'); system('cat notes.txt')", "a.csv notes.txt"),
        ("HERE.rglob('*.txt')", "notes.txt data/deep/z.txt"),
        ("os.listdir(HERE / 'data' / 'deep')", "data/deep/z.txt"),
        ("class E: artifact = 'data/deep'", "data/deep/z.txt"),
        ("def f(): from lib.m import g", "lib/__init__.py lib/m.py"),
        ("def f(n): importlib.import_module(f'lib.{n}')", "lib/__init__.py lib/m.py"),
        ("def f(n): return Path(__file__).resolve().parents[0] / n", " ".join(FILES)),
        ("DATA = HERE / 'data/deep'\nfrom e import DATA as D\ndef f(n): return D / n", "data/deep/z.txt"),
        ("def f(n): return open(Path.cwd() / 'data' / 'deep' / n)", "data/deep/z.txt"),
        ("def f(self, n): return self.workdir / n, f'{n}.', ', '.join(n)", ""),
    ],
)
def test_what_code_may_open(tmp_path, code, used):
    fill(tmp_path, dict.fromkeys(FILES, "") | {"e.py": f"HERE = Path(__file__).parent\n{code}"})
    assert Usage(tmp_path, [*FILES, "e.py"], set(), {"e.py"}, "").used == {"e.py", *used.split()}


@pytest.mark.parametrize(
    ("code", "used"),
    [
        ("def f(n): return HERE / n, 'b'", ""),
        ("def f(n): return HERE / f'{n}.csv'", ""),
        ("row = {'data': 1}; self.workdir / 'b.csv'", ""),
        ("def f(n): return HERE / n\nf('b.csv')", "b.csv"),
        ("pandas.read_csv('b.csv')", "b.csv"),
        ("def f(n): return HERE / 'data' / f'{n}.json'", "data/x.json data/y.json"),
    ],
)
def test_an_ignored_file_needs_more_than_a_pattern_that_fits_anything(tmp_path, code, used):
    ignored = {"b.csv", "data/x.json", "data/y.json"}
    fill(tmp_path, dict.fromkeys(FILES, "") | {"e.py": f"HERE = Path(__file__).parent\n{code}"})
    assert Usage(tmp_path, [*FILES, "e.py"], ignored, {"e.py"}, "").used & ignored == set(used.split())


@pytest.mark.slow
def test_files_read_late_go_along_and_the_package_pays_the_same(tmp_path, monkeypatch):
    files = {"B.DAT": "0.5", "A.DAT": "0", "prices/tea.txt": "0.25", "unused.txt": "", "people.csv": "", "LICENSE": ""}
    root = shop(
        tmp_path,
        files | {".gitignore": "*.DAT\nprices/\npeople.csv"},
        reset='self.paid = float(eval(\'HERE / (scenario["id"] + ".dat").upper()\').read_text())',
        step="self.paid += float((HERE / 'prices' / f'{name}.txt').read_text())",
    )
    contents = gathered(root)
    assert set(contents.sources.files) == {"environment.py", "A.DAT", "B.DAT", "prices/tea.txt", "LICENSE"}
    assert contents.sources.left == {".gitignore": "hidden", "unused.txt": "not used", "people.csv": "git ignores it"}
    folder.write(folder.Export(package.package_files(contents, "late_env"), [], "", ""), tmp_path / "out", force=False)
    monkeypatch.syspath_prepend(tmp_path / "out")
    episode = importlib.import_module("late_env.episodes").Episode("b")
    episode.call("look", {"name": "tea"})
    assert episode.finish() == 0.75
    episode.close()


def test_variables_and_links_that_lead_out_never_go_along(tmp_path):
    files = {
        ".env": "A=1",
        "prod.env": "B=2",
        ".private/key": "",
        "rows.txt": "",
        "mine.txt": "",
        ".gitignore": "mine.txt",
    }
    root = shop(tmp_path, files, reset="(HERE / 'prod.env').read_text()", step="(HERE / name).read_text()")
    fill(tmp_path, {"diary.txt": ""})
    links = {
        "out": "../diary.txt",
        "up": "..",
        "vars": ".env",
        "key": ".private/key",
        "same": "rows.txt",
        "too": "mine.txt",
    }
    for name, target in (links | {"loop": "."}).items():
        (root / name).symlink_to(target)
    contents = gathered(root)
    assert set(contents.sources.files) == {"environment.py", "rows.txt", "same"}
    assert {"prod.env", "mine.txt"} <= set(contents.sources.missed)
    assert "prod.env" in str(contents.losses[0])


@pytest.mark.parametrize(("name", "reason"), [("out", "outside"), (".rows", "hidden"), ("../diary.txt", "outside")])
def test_a_needed_file_that_cannot_go_stops_the_export(tmp_path, name, reason):
    root = shop(tmp_path, {".rows": "", "../diary.txt": ""}, reset=f"(HERE / {name[::-1]!r}[::-1]).read_text()")
    if name == "out":
        (root / "out").symlink_to("../diary.txt")
    with pytest.raises(InputError, match=reason):
        gathered(root)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("step", "missed"),
    [
        ("open(name)", ["rows.txt"]),
        ("(HERE.parent / 'common' / f'{name}.txt').read_text()", ["…/common/*.txt"]),
        ("os.sys.path.append(str(HERE.parent / 'common')); import a", ["…/common"]),
        ("(HERE / 'linked' / f'{name}.txt').read_text()", ["linked"]),
        ("(HERE / '.cache' / name).read_text()", [".cache"]),
        ("os.system(f'node {HERE}/node_modules/a/a.js')", ["node_modules"]),
        ("open(self.workdir / name), open('/dev/null'), '/issues/1'", []),
    ],
)
def test_what_only_a_tool_may_read_is_named_if_it_stays(tmp_path, step, missed):
    files = dict.fromkeys(["rows.txt", "../common/a.txt", ".cache/a", "node_modules/a/a.js"], "")
    root = shop(tmp_path, files, step=step)
    (root / "linked").symlink_to("../common")
    contents = gathered(root)
    assert contents.sources.missed == missed
    assert all(name in str(contents.losses) for name in missed)


def test_a_file_that_a_used_file_names_goes_along(tmp_path):
    files = {
        "page.j2": "{% include 'top.j2' %}",
        "top.j2": "",
        "old.j2": "",
        "sessions/a.txt": "",
        "sessions/b.json": "",
    }
    root = shop(tmp_path, files, step="open('page.j2'), HERE / 'sessions' / f'{name}.txt'")
    assert set(gathered(root).sources.files) == {"environment.py", "page.j2", "top.j2", "sessions/a.txt"}


def test_a_lone_file_takes_only_what_it_names(tmp_path):
    root = shop(tmp_path, {"level_1.txt": "", "diary.txt": ""}, step="HERE / f'level_{name}.txt', HERE / name")
    (root / "environment.toml").unlink()
    (root / "environment.py").rename(root / "shop.py")
    with OpenTarget(Workspace(tmp_path), str(root / "shop.py")) as opened:
        sources = gather(opened).sources
    assert set(sources.files) == {"shop.py", "level_1.txt"}
    assert sources.missed == ["whatever else lies beside shop.py"]


TASK = "format: 1\nenvironment: shop\nexpect: {reward: {min: 0}}\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("to", "name", "text", "more"),
    [
        ("verifiers", "rows.txt", f"\n{KEY}", {}),
        ("hud", "rows.txt", "\nmade1up2value3", {"../.env": "SHOP_PASSWORD=made1up2value3"}),
        ("openenv", "rows.txt", '\n{"client_secret": "made1up2value3"}', {".gitignore": "rows.txt"}),
        ("hub", "rows.txt", "\npassword = made1up2!x", {".gitignore": "rows.txt"}),
        ("agentenv", "README.md", "\npostgres://app:" + "made1up2@db.invalid/shop", {}),
        ("hub", "tasks/t.task.yaml", f"# Made up.\n# {KEY}\n{TASK}", {}),
    ],
    ids=["key", "variable", "ignored", "ignored password", "password", "task"],
)
def test_a_secret_stops_the_export_by_its_place_and_leaves_no_folder(tmp_path, to, name, text, more):
    contents = gathered(shop(tmp_path, {name: text, **more}, step="open('rows.txt')"))
    with pytest.raises(InputError, match=f"{name}, line 2") as caught:
        folder.write(folder.build(to, contents), tmp_path / "new" / "out", force=False)
    assert "made1up2" not in str(caught.value) and not (tmp_path / "new").exists()


@pytest.mark.slow
def test_the_limit_counts_only_what_is_packed(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "EXPORT", replace(limits.EXPORT, most=2000))
    gathered(shop(tmp_path, {"big.txt": "x" * 2000}))
    with pytest.raises(InputError, match="limit for the files of an export"):
        gathered(shop(tmp_path, step="open('big.txt')"))


def test_a_repository_s_rules_count_unless_they_ignore_the_whole_folder(tmp_path):
    fill(tmp_path, {".gitignore": "*.csv\nscratch/", "scratch/e/.gitignore": "b.txt", "e/a.csv": ""})
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    assert ignored_by_git(tmp_path / "e", ["a.csv", "b.txt"]) == {"a.csv"}
    assert ignored_by_git(tmp_path / "scratch/e", ["a.csv", "b.txt"]) == {"b.txt"}


@pytest.mark.slow
def test_the_command_lists_what_it_packed_and_left(cli, tmp_path):
    root = shop(tmp_path, {"unused.txt": KEY})
    listed = cli("export", root, "--to", "hub", "--out", tmp_path / "a", "--json").json
    assert (listed["packed"], listed["left_behind"]) == (
        ["environment.py"],
        [{"file": "unused.txt", "why": "not used"}],
    )
    said = cli("export", root, "--to", "hub", "--out", tmp_path / "b").out
    assert "Packed: 1 file" in said and "unused.txt (not used)" in said
