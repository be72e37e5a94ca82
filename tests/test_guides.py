"""Follows the README, the tutorial and each how-to guide from top to bottom, as a reader would, in an empty folder.

| On the page | The test |
|---|---|
| An `sh` block | Runs each line. `workbench play` opens a terminal, which stays open until `ctrl+q` |
| A `console` block | Runs each line that starts with `$`, and compares the output. `...` stands for any text |
| `# exits with N` after a command | Expects that exit code instead of 0 |
| A `python` block | Runs it |
| A block with `file=PATH` | Writes that file, or applies the `diff` to it |
| A `text` block | Types each line into the terminal |
| `<kbd>`, `<samp>` | Presses that key, or waits for that text on the screen. They may be inside a comment |
| `<!-- not run: REASON -->` above a block | Reports the block as skipped. `NOT_RUN` counts these |

A session id on a page stands for the id that the product printed in its place.
"""

import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.desk import edit
from tests.terminal import Terminal

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "docs/tutorial.md", *sorted((ROOT / "docs/how-to").glob("*.md"))]
NOT_RUN = {"README.md": 2, "open-someone-elses-environment.md": 2, "run-tasks-in-ci.md": 1}

STEP = re.compile(
    r"(?:<!-- not run: (?P<reason>[^\n]+) -->\n)?"
    r"^```(?P<language>\w*)(?: file=(?P<file>\S+))?\n(?P<body>.*?)^```$"
    r"|<kbd>(?P<key>.+?)</kbd>|<samp>(?P<shown>.+?)</samp>",
    re.DOTALL | re.MULTILINE,
)
SESSION_ID = re.compile(r"\b[0-9a-f]{12}\b")
# Times, and hashes of the code, differ from one run to the next.
VARYING = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d|(?<=code )[0-9a-f]{6}\b|(?<=fingerprint: )\S+")
SKIPPED = [(page.name, step["reason"]) for page in PAGES for step in STEP.finditer(page.read_text()) if step["reason"]]


def normalised(output):
    return "\n".join(" ".join(line.split()) for line in VARYING.sub("*", output).strip().splitlines())


class Reader(ExitStack):
    """Does what a page says, in the current folder."""

    def __init__(self):
        super().__init__()
        self.terminal = None
        self.ids = {}

    def follow(self, page):
        steps = list(STEP.finditer(page))
        assert page.count("```") == 2 * sum(step["body"] is not None for step in steps), "a block was not recognised"
        for step in steps:
            if step["key"]:
                self.press(step["key"].lower())
            elif step["shown"]:
                self.terminal.expect(" ".join(step["shown"].split()))
            elif not step["reason"]:
                self.follow_block(step["language"], step["file"], step["body"])
        assert self.terminal is None, "the page never quits the screen"

    def follow_block(self, language, file, body):
        lines = body.splitlines()
        if language == "diff":
            edit(Path(file), *("\n".join(line[1:] for line in lines if line[0] != sign) for sign in "+-"))
        elif file:
            Path(file).parent.mkdir(parents=True, exist_ok=True)
            Path(file).write_text(body)
        elif language == "python":
            subprocess.run([sys.executable, "-c", body], check=True, timeout=240)
        elif language == "text":
            for line in lines:
                self.terminal.enter(line)
        elif language == "sh":
            for line in lines:
                self.run(line)
        else:
            assert language == "console" and body.startswith("$ "), f"this block cannot be run:\n{body}"
            for example in re.split(r"^\$ ", body, flags=re.MULTILINE)[1:]:
                command, shown = example.split("\n", 1)
                self.compare(shown, self.run(command))

    def press(self, key):
        if key == "ctrl+q":
            assert self.terminal.quit() == 0
            self.terminal = None
        else:
            self.terminal.press(key)

    def run(self, command):
        assert self.terminal is None, f"the screen is still open at: {command}"
        command = SESSION_ID.sub(lambda shown: self.ids[shown[0]], command)
        if command.startswith("workbench play "):
            self.terminal = self.enter_context(Terminal("bash", "-c", command))
            self.terminal.expect("Agent sees")
            return ""
        done = subprocess.run(
            ["bash", "-c", command], stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=600
        )
        code = re.search(r"# exits with (\d+)$", command)
        assert done.returncode == (int(code[1]) if code else 0), f"$ {command}\n{done.stdout}{done.stderr}"
        return done.stdout

    def compare(self, shown, printed):
        pattern = re.escape(normalised(shown) + "\n").replace("\\.\\.\\.\\\n", "(?s:.*)").replace("\\.\\.\\.", ".*")
        pattern = SESSION_ID.sub(lambda id: f"({self.ids.get(id[0], '[0-9a-f]{12}')})", pattern)
        match = re.fullmatch(pattern, normalised(printed) + "\n")
        assert match, f"The page shows:\n{shown}\nThe command printed:\n{printed}"
        self.ids.update(zip(SESSION_ID.findall(shown), match.groups(), strict=True))


@pytest.fixture
def reader(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    for name in ("WORKBENCH_DIR", "WORKBENCH_ALLOW_WRITES", "WORKBENCH_YES"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    with Reader() as reader:
        yield reader


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_product_does_what_the_page_says(page, reader):
    reader.follow(page.read_text())


@pytest.mark.parametrize(("page", "reason"), SKIPPED)
def test_a_block_that_is_not_run_is_counted(page, reason):
    assert [name for name, _ in SKIPPED].count(page) == NOT_RUN.get(page)
    pytest.skip(f"A block of {page} is not run: {reason}")


@pytest.mark.parametrize(
    "page",
    [
        "```sh\nfalse\n```",
        "```sh\ntrue    # exits with 1\n```",
        "```console\n$ echo 1 passed\n2 passed\n```",
        "```console\n$ echo a; echo b\na\n```",
        "```console\n$ echo a; echo b\n...\nc\n...\n```",
        "```console\n$ printf %012d 2\n111111111111\n$ printf %012d 3\n111111111111\n```",
        "```ruby\nputs 1\n```",
        "1. A list\n   ```sh\n   true\n   ```",
    ],
)
def test_a_wrong_page_fails(page, reader):
    with pytest.raises(AssertionError):
        reader.follow(page)


@pytest.mark.slow
def test_the_pictures_can_be_made_again(tmp_path):
    subprocess.run([sys.executable, ROOT / "docs/pictures/make.py", tmp_path], check=True, timeout=600)
    made = sorted(tmp_path.glob("*.svg"))
    shown = re.findall(r"\(docs/pictures/(.+?)\)", (ROOT / "README.md").read_text())
    assert [picture.name for picture in made] == shown
    for picture in [*made, *(ROOT / "docs/pictures" / name for name in shown)]:
        text = "".join(label.text or "" for label in ElementTree.parse(picture).iterfind(".//{*}text"))
        assert "damaged-item" in text
        assert not re.search(r"/(tmp|home|Users|var)/", text)
