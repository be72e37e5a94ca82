"""SIGKILL at seeded random moments, 200 times: nothing acknowledged is lost, and nothing is left behind."""

import contextlib
import json
import os
import random
import re
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from collections import Counter
from pathlib import Path

from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from tests.counts import ANSWER, counts_in
from tests.serving import exchange
from tests.terminal import Terminal
from tests.waiting import is_running, until
from workbench.drivers.cleanup import sweep_abandoned
from workbench.model.action import Action
from workbench.play.player import Player
from workbench.store.sessions import Store
from workbench.targets.workspace import Workspace

ROUNDS = 200
FRONTS = ("run", "api", "serve", "play")
VICTIMS = ("app", "worker", "instance", "app and worker", "app")
MOMENTS = ("start-up", "creation", "reset", "steps", "steps", "steps")

ENVIRONMENT = f"""
import os, pathlib, subprocess, time
from workbench import Environment, tool

class Counter(Environment):
    max_steps = None

    def reset(self, scenario):
        self.count = 0
        subprocess.Popen(["sleep", "600"])
        subprocess.Popen(["sleep", "600"], start_new_session=True)
        subprocess.Popen(["/bin/sleep", "600"], env={{}}, process_group=0)
        subprocess.run(["sh", "-c", "setsid sleep 600 &"])
        os.mkdir("private", 0o500)
        os.utime(pathlib.Path(__file__).parent / "resetting")
        time.sleep(0.03)
        return "ready to count"

    @tool
    def add(self):
        self.count += 1
        time.sleep(0.001)
        return {ANSWER!r}.format(self.count)
"""
PROGRAM = """
import sys, workbench
try:
    with workbench.open_episode("counter.py") as episode:
        while not episode.ended:
            print(episode.step("add")["observation"], flush=True)
except workbench.WorkbenchError as error:
    sys.exit(f"Error: {error}")
"""
WORKBENCH = (sys.executable, "-m", "workbench")
STEPS_OFFERED = 3000


class Round:
    """One app in a workspace and a temporary folder of its own, by which its processes are known."""

    def __init__(self, folder, front):
        self.folder, self.front, self.temporary = folder, front, folder / "tmp"
        self.temporary.mkdir(parents=True)
        (folder / "counter.py").write_text(ENVIRONMENT)
        (folder / "script").write_text("add\n" * STEPS_OFFERED)
        (folder / "resetting").touch()
        os.utime(folder / "resetting", (0, 0))
        self.workspace, self.log = Workspace(folder), folder / "log"
        self.variables = {"WORKBENCH_DIR": str(folder), "XDG_CONFIG_HOME": str(folder), "TMPDIR": str(self.temporary)}
        self.acknowledged = {}
        """The last count that was seen, by session. None stands for the only session."""
        self.is_over = False
        self._terminal = self._process = None

    def start(self):
        self.log.touch()
        if self.front == "play":
            self._terminal = Terminal(*WORKBENCH, "play", "counter.py", cwd=self.folder, env=self.variables)
            self.pid, users = self._terminal.process.pid, [self._type]
        else:
            command = {
                "run": (*WORKBENCH, "run", "counter.py", "--script", "script"),
                "api": (sys.executable, "-c", PROGRAM),
                "serve": (*WORKBENCH, "serve", "counter.py", "--as", "openenv", "--port", "0"),
            }[self.front]
            with self.log.open("w") as log:
                self._process = subprocess.Popen(
                    command, cwd=self.folder, env=os.environ | self.variables, stdout=subprocess.PIPE, stderr=log
                )
            self.pid, users = self._process.pid, [self._call] * 3 if self.front == "serve" else [self._listen]
        self._users = [threading.Thread(target=user, daemon=True) for user in users]
        for user in self._users:
            user.start()

    def _saw(self, text, session=None):
        for count in counts_in(text):
            self.acknowledged[session] = max(count, self.acknowledged.get(session, 0))

    def _listen(self):
        for line in self._process.stdout:
            self._saw(line.decode())

    def _type(self):
        typed = False
        while self._terminal.read():
            self._saw(text := self._terminal.text)
            if not typed and "ready to count" in text:
                typed = True
                self._terminal.type("add\r" * 40)
        self.log.write_text(self._terminal.text)

    def _call(self):
        until(lambda: "Serving" in self.log.read_text() or self.is_over)
        for address in re.findall(r" at http(\S+)", self.log.read_text()):
            with contextlib.suppress(OSError, WebSocketException), connect(f"ws{address}/ws", proxy=None) as socket:
                while "observation" in exchange(socket, "reset"):
                    session = exchange(socket, "state")["episode_id"]
                    for _ in range(40):
                        self._saw(json.dumps(exchange(socket, "step", tool_name="add", arguments={})), session)

    def processes(self):
        """The parent and command line of each live process that began in this round, but for the app."""
        found = {}
        for entry in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if (entry / "cwd").readlink().is_relative_to(self.folder) and int(entry.name) != self.pid:
                    parent = int((entry / "stat").read_text().rpartition(")")[2].split()[1])
                    found[int(entry.name)] = parent, (entry / "cmdline").read_bytes()
        return found

    def targets(self, victim):
        pythons = {pid: parent for pid, (parent, command) in self.processes().items() if b"boot.py" in command}
        workers = [pid for pid, parent in pythons.items() if parent == self.pid]
        instances = [pid for pid, parent in pythons.items() if parent in workers]
        both = workers and [*workers, self.pid]
        return {"app": [self.pid], "worker": workers, "instance": instances[-1:], "app and worker": both}[victim]

    def await_moment(self, moment, chance):
        is_near, longest = {
            "start-up": (lambda: True, 0.6),
            "creation": (self.workspace.database.exists, 0.15),
            "reset": (lambda: (self.folder / "resetting").stat().st_mtime, 0.03),
            "steps": (lambda: self.acknowledged, 0.3),
        }[moment]
        self._soon(is_near)
        time.sleep(chance.uniform(0, longest))

    def _soon(self, condition):
        deadline = time.monotonic() + 60
        while not (result := condition()):
            assert time.monotonic() < deadline and is_running(self.pid), self.log.read_text()
            time.sleep(0.002)
        return result

    def kill(self, victim):
        pids = self._soon(lambda: self.targets(victim))
        for number in (signal.SIGSTOP, signal.SIGKILL)[len(pids) == 1 :]:  # So that neither clears up for the other.
            for pid in pids:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, number)
        if self.pid not in pids and self.front in ("serve", "play"):
            time.sleep(0.3)
            self._ask_to_end()
        until(lambda: not is_running(self.pid), "the app to end")

    def _ask_to_end(self):
        if self._process:
            until(lambda: "Serving" in self.log.read_text() or not is_running(self.pid))
            self._process.terminate()
            return
        while is_running(self.pid):
            with contextlib.suppress(OSError):
                self._terminal.press("ctrl+q")
            time.sleep(0.2)

    def stop(self):
        if self.is_over:
            return
        self.is_over = True
        if is_running(self.pid):
            os.kill(self.pid, signal.SIGKILL)
        for user in self._users:
            user.join()
        if self._process:
            self._process.communicate()
        else:
            self._terminal.process.close(force=True)


def check_record(played, counts):
    with contextlib.closing(Store(played.workspace.database)) as store:
        recordings = {each.id: store.load(each.id) for each in store.sessions(limit=None)}
        for session, count in played.acknowledged.items():
            recording = recordings[session] if session else max(recordings.values(), key=lambda each: len(each.steps))
            assert [step.observation for step in recording.steps[1 : count + 1]] == [
                ANSWER.format(number) for number in range(1, count + 1)
            ]
            assert recording.state_at(count)["count"] == count
            assert recording.session.id in [each.id for each in store.sessions(f"count-{count}", limit=None)]
            counts["steps acknowledged and found"] += count
    if played.workspace.database.exists():
        with contextlib.closing(sqlite3.connect(played.workspace.database)) as database:
            assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            assert database.execute("PRAGMA foreign_key_check").fetchall() == []
            database.execute("INSERT INTO search (search) VALUES ('integrity-check')")
            assert database.execute("SELECT id FROM sessions WHERE outcome = 'running'").fetchall() == []
    for recording in recordings.values():
        assert recording.session.outcome == ("env_error" if recording.ended else "interrupted")
        counts[f"sessions {recording.session.outcome}"] += 1
    if recordings:
        resume(played.workspace, next(iter(recordings.values())))
        counts["sessions resumed"] += 1


def resume(workspace, recording):
    last = max(0, len(recording.steps) - 1 - recording.ended)  # Before the step that its process died in.
    with contextlib.closing(Player.for_session(workspace, recording.session.id, last, resume=True)) as player:
        player.start()
        assert (player.live, player.notices) == (True, [])
        assert player.send(Action.call("add", {})).observation == ANSWER.format(last + 1)


def play_round(folder, front, victim, moment, chance, counts):
    played = Round(folder, front)
    played.start()
    try:
        played.await_moment(moment, chance)
        played.kill(victim)
        played.stop()
        assert "Traceback" not in played.log.read_text(), played.log.read_text()
        with contextlib.suppress(AssertionError):
            until(lambda: not played.processes(), seconds=0 if victim == "app and worker" else 20)
        is_left = bool(played.processes() or list(played.temporary.iterdir()))
        # Killed between making the folder and starting the worker, an app leaves it to the next as well.
        if is_left and (victim == "app and worker" or (victim == "app" and not played.processes())):
            counts[f"left for the next start to clear, by {victim}"] += 1
            sweep_abandoned(played.temporary)
        left = [*played.processes().values(), *played.temporary.iterdir()]
        assert not left, left
        check_record(played, counts)
    except BaseException as failure:
        failure.add_note(f"{victim} of {front} killed during {moment}, in {folder}")
        played.stop()
        for pid in played.processes():
            os.kill(pid, signal.SIGKILL)
        raise
    counts.update([f"killed {victim}", f"killed under {front}", f"killed during {moment}"])


def main(folder, rounds=ROUNDS, seed=0):
    chance, counts = random.Random(seed), Counter()
    for number in range(rounds):
        front, victim = FRONTS[number % len(FRONTS)], VICTIMS[number % len(VICTIMS)]
        moment = chance.choice(MOMENTS)
        play_round(folder.resolve() / str(number), front, victim, moment, chance, counts)
    for name, count in sorted(counts.items()):
        print(f"  {name:52}{count:7,}")
    print(f"  {rounds} kills: no step lost, no damage, no process or folder left")
