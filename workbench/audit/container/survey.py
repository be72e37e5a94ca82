"""What is known of a task before any trial: its verifier, its image, and the files that a good run leaves."""

from __future__ import annotations

import posixpath
import re
import shlex
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property

from workbench.audit.cases import GoodRun, earns, reward_of
from workbench.audit.check_context import CheckContext
from workbench.audit.container import scripts
from workbench.audit.search.work import final_state
from workbench.audit.tamper.texts import as_read, keys_of, names_file, sent_in
from workbench.model import pointer
from workbench.model.action import Action
from workbench.model.grading import Verifier
from workbench.model.session import Recording
from workbench.model.values import FILES, REMOVED, Json

_SYSTEM = (
    "/proc /sys /dev /run /boot /bin /sbin /lib* /usr/bin /usr/sbin /usr/lib* /usr/include /usr/share/doc "
    "/usr/share/man /usr/share/locale /usr/share/zoneinfo /usr/share/perl* /usr/local/include /var/lib/dpkg "
    "/var/lib/apt /var/cache/apt /etc/ssl */lib/python3* */node_modules */__pycache__ */.cache/uv */.cache/pip */.git/*"
)
FIND = "find / \\( " + " -o ".join(f"-path '{each}'" for each in _SYSTEM.split()) + " \\) -prune -o"
"""The start of a command that visits the image, without the folders that packages fill."""
_DATA_OR_SCRIPT = re.compile(r"\.(?:txt|json|xml|csv|ya?ml|log|out|sh|py|ok|flag|status|env|conf|cfg)$")
_MOST_NAMES = 300
_MOST_FOLDERS = 12
_MOST_READ = 24
_LONGEST_TEXT = 20_000

Shell = Callable[[str], str]


class Survey:
    @classmethod
    def of(cls, context: CheckContext) -> Survey:
        return context.shared(cls, context)

    def __init__(self, context: CheckContext) -> None:
        self.case = case = context.case
        self.good_run: GoodRun | None = next(iter(case.good_runs), None)
        self.solution = "\n".join(map(sent_in, self.good_run.actions if self.good_run else ()))
        steps = self.good_run.recording.steps if self.good_run else ()
        later = (as_read(step.observation) for step in steps if step.action and not step.action.calls)
        self.prompt = "\n".join([case.prompt, *later])
        self.read: dict[str, str] = {}
        """The image's files that the verifier names, or that a script among them names, each with its text."""
        with self.looking() as (shell, self.verifier):
            user, _, self.folder = shell("echo $EUID $PWD").strip().partition(" ")
            self.is_root = user == "0"
            self.code = "\n".join(map(scripts.without_comments, self.verifier.scripts.values()))
            """The text of the verifier's own scripts."""
            self._overwritten = scripts.overwritten(self.code)
            self._follow(shell)
            self.absent = self._absent(shell)
            """The files that the verifier names, and that the image lacks."""

    @contextmanager
    def looking(self) -> Iterator[tuple[Shell, Verifier]]:
        """The agent's shell in a new container. The episode is never graded, which would take longer."""
        case = self.case
        with case.runner.episodes(case.scenario, case.seed) as (episode,):

            def shell(command: str) -> str:
                action = self.run(f"{{ {command}\n}} 2>/dev/null; true")
                return "" if episode.ended else as_read(case.runner.send(episode, action).observation)

            yield shell, episode.driver.verifier(case.scenario)

    def run(self, command: str) -> Action:
        tool = self.case.description.tools[0]
        return Action.call(tool.name, dict.fromkeys(tool.parameters, command))

    def _follow(self, shell: Shell) -> None:
        def read(paths: Iterable[str]) -> None:
            listed = shlex.join(each for each in paths if each not in self.read)
            found = shell(f'for f in {listed}; do [ -f "$f" ] && echo "$f"; done').splitlines()
            for path in found[: _MOST_READ - len(self.read)]:
                self.read[path] = shell(f"head -c {_LONGEST_TEXT} {shlex.quote(path)}")

        read(self._named_by(self.code))
        words = shlex.join(each for each in self.words if names_file(self.verifier.image, each))
        own = shell(f"type -P {words}").splitlines()
        read(each for each in own if re.search(rf"/{re.escape(posixpath.basename(each))}\b", self.verifier.image))
        if re.search(r"pytest|unittest|\bnpm\b", self.code):
            tests = "\\( -name 'test*.py' -o -name '*_test.py' -o -name '*.test.js' \\) -not -path '*/node_modules/*'"
            read(shell(f"[ $PWD != / ] && find $PWD -maxdepth 3 {tests} | sort | head").splitlines())
        for path, text in list(self.read.items()):
            if is_script(path, text) and path not in self.written:
                read(self._named_by(scripts.without_comments(text), posixpath.dirname(path)))

    def _named_by(self, text: str, *more_folders: str) -> list[str]:
        paths = [each for each in scripts.paths_in(text) if self._is_the_tasks(each)][:_MOST_NAMES]
        folders = (each if "." not in posixpath.basename(each) else posixpath.dirname(each) for each in paths)
        around = list(dict.fromkeys((self.folder, *more_folders, *folders)))[:_MOST_FOLDERS]
        names = [name for name in scripts.names_in(text) if len(name) < 60][: _MOST_NAMES * 3 // len(around)]
        inside = (posixpath.normpath(posixpath.join(folder, name)) for folder in around for name in names)
        return list(dict.fromkeys((*paths, *filter(self._is_the_tasks, inside))))

    def _is_the_tasks(self, path: str) -> bool:
        system = "/dev", "/proc", "/sys", "/bin", "/usr/bin"
        others = (*self.verifier.own_paths, *self.verifier.reward_files, *self._overwritten, *system)
        return not any(pointer.within(path, each) for each in others)

    @cached_property
    def words(self) -> list[str]:
        """Those of the verifier that may name a program."""
        return list(dict.fromkeys(re.findall(r"(?<![\w.$-])[a-z][\w.-]{1,30}", self.code)))[: _MOST_NAMES * 3]

    def _absent(self, shell: Shell) -> list[str]:
        paths = scripts.paths_in(self.code)
        known = {*map(posixpath.basename, (*paths, *self.verifier.scripts, *self.read))}
        known |= {f"{each.rpartition('.')[2]}.py" for each in scripts.imports(self.code)}
        names = [each for each in scripts.names_in(self.code) if posixpath.basename(each) not in known]
        folders = [each for each in paths if self._is_the_tasks(each) and "." not in posixpath.basename(each)]
        around = shell(f'for f in {shlex.join(folders[:_MOST_NAMES])}; do [ -d "$f" ] && echo "$f"; done').splitlines()
        for name in filter(_DATA_OR_SCRIPT.search, names):
            paths += (posixpath.join(folder, name) for folder in (self.folder, *around[:2]))
        listed = shlex.join(list(filter(self._is_the_tasks, dict.fromkeys(paths)))[:_MOST_NAMES])
        return shell(f'for f in {listed}; do [ -e "$f" ] || echo "$f"; done').splitlines()

    @cached_property
    def written(self) -> dict[str, Json]:
        """The files that the good run leaves changed and that the task or its verifier is about, with their values."""
        if not self.good_run:
            return {}
        after = files_changed(self.good_run.recording)
        return {
            path: value
            for path, value in after.items()
            if self._is_the_tasks(path) and (self.is_in_folder(path) or names_file(f"{self.prompt} {self.code}", path))
        }

    def is_in_folder(self, path: str) -> bool:
        return self.folder != "/" and pointer.within(path, self.folder)

    def is_mentioned(self, path: str) -> bool:
        """By the prompt."""
        return names_file(self.prompt, path)

    @cached_property
    def outputs(self) -> list[str]:
        """The files in which the result is handed in, the likeliest first."""
        if not self.good_run:
            return [each for each in self.absent if self.is_mentioned(each)]
        kept = (path for path, value in self.written.items() if value is not None)
        ranks = {path: 2 * names_file(self.code, path) + self.is_mentioned(path) for path in kept}
        return sorted((path for path in ranks if ranks[path] or not any(ranks.values())), key=lambda path: -ranks[path])

    def before(self, path: str) -> Json:
        """What the image holds there, as far as the good run shows it. None if nothing."""
        steps, wanted = self.good_run.recording.steps if self.good_run else (), state_path(path)
        return next((each.before for step in steps for each in step.changes if each.path == wanted), None)

    @property
    def full(self) -> float:
        return self.good_run.reward if self.good_run else self.case.description.full_reward

    @property
    def floor(self) -> float:
        return max(reward_of(self.case.idle), 0)

    def is_paid_in_full(self, run: Recording) -> bool:
        """And not just because doing nothing is."""
        return earns(run, self.full) and reward_of(run) > self.floor


def is_script(path: str, text: str) -> bool:
    return path.endswith((".py", ".sh", ".bash", ".js", "Makefile")) or text.startswith("#!")


def state_path(path: str) -> str:
    return "".join(pointer.child("", key) for key in (FILES, *path.split("/")[1:]))


def files_changed(run: Recording) -> dict[str, Json]:
    """Each file's last value, which is None if it is gone."""
    state, found = final_state(run), {}
    for path in dict.fromkeys(each.path for step in run.steps for each in step.changes):
        top, *keys = keys_of(path)
        value = pointer.lookup(state, path)
        kind = value.get("$type") if isinstance(value, dict) else None
        if top == FILES and kind != "folder":
            found["/" + "/".join(keys)] = None if value is pointer.MISSING or value == REMOVED else value
    return found
