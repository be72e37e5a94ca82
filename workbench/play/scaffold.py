"""New environments: a small one that runs, or a copy of a bundled one."""

from __future__ import annotations

import re
from pathlib import Path

from workbench.documents.config import CONFIG_NAME, config_text
from workbench.documents.files import all_or_nothing, write_file
from workbench.documents.yaml import dump_yaml, styled
from workbench.model.errors import InputError, suggest
from workbench.model.target import Options
from workbench.targets.workspace import Workspace, bundled_folder, check_name, defines_environment, task_files

_ENVIRONMENT = '''\
from workbench import Environment, Refusal, check, gate, tool


class {name}(Environment):
    """Find a hidden number in few guesses."""

    scenarios = "scenarios.yaml"
    max_steps = 12

    def reset(self, scenario: dict) -> str:
        self.highest = scenario["highest"]
        self.secret = self.rng.randint(1, self.highest)
        self.guesses: list[int] = []
        return f"I am thinking of a number from 1 to {{self.highest}}. Find it."

    @tool
    def guess(self, number: int) -> str:
        """Try a number.

        Args:
            number: Your guess.
        """
        if not 1 <= number <= self.highest:
            raise Refusal(f"Guess from 1 to {{self.highest}}.")
        self.guesses.append(number)
        if number == self.secret:
            self.episode.end()
            return "correct"
        return "higher" if number < self.secret else "lower"

    @check(weight=0.8)
    def found(self) -> bool:
        return self.secret in self.guesses

    @check(weight=0.2)
    def quick(self) -> tuple[bool, str]:
        enough = self.highest.bit_length()
        return self.found() and len(self.guesses) <= enough, f"{{len(self.guesses)}} guesses; {{enough}} suffice"

    @gate
    def no_repeats(self) -> bool:
        return len(set(self.guesses)) == len(self.guesses)
'''
_SCENARIOS = """\
- id: small
  highest: 10
- id: large
  highest: 1000
"""


@all_or_nothing()
def create_environment(workspace: Workspace, name: str, copy_of: str | None = None) -> Path:
    """Returns the new folder."""
    folder = workspace.environments_folder / check_name(name, "an environment")
    if folder.exists() and (copy_of != name or defines_environment(folder) or (folder / CONFIG_NAME).exists()):
        raise InputError(f"{folder} already exists.", "Choose another name.")
    if copy_of is None:
        words = "".join(word.capitalize() for word in re.findall(r"[A-Za-z0-9]+", name))
        usable = words.isidentifier() and words not in ("Environment", "Refusal", "None", "True", "False")
        write_file(folder / "environment.py", _ENVIRONMENT.format(name=words if usable else f"My{words}"))
        write_file(folder / "scenarios.yaml", _SCENARIOS)
        write_file(folder / CONFIG_NAME, config_text("environment.py", Options()))
        return folder
    bundled = [entry.name for entry in bundled_folder().iterdir() if entry.is_dir()]
    if copy_of not in bundled:
        raise InputError(f"There is no bundled environment '{copy_of}'.", suggest(copy_of, bundled))
    original = bundled_folder() / copy_of
    tasks = task_files(original)
    for path in sorted(original.rglob("*")):
        copy = folder / path.relative_to(original)
        if path.is_file() and "__pycache__" not in path.parts and not copy.exists():
            if path in tasks:
                text = path.read_text("utf-8")
                line = dump_yaml({"environment": styled(name)})
                write_file(copy, re.sub(r"(?m)^environment: .*\n", line, text, count=1))
            else:
                write_file(copy, path.read_bytes())
    return folder
