"""One instance of an environment: a process that loads the user's code and answers the app's requests."""

from __future__ import annotations

import contextlib
import faulthandler
import gc
import hashlib
import json
import os
import resource
import signal
import socket
import sys
import time
from collections.abc import Callable
from types import FunctionType
from typing import Any, NoReturn

from workbench.model import pointer
from workbench.model.action import Action
from workbench.model.description import Source, Tool
from workbench.model.errors import InputError, RunError, WorkbenchError, suggest
from workbench.model.failure import Interruption, describe_failure
from workbench.model.record import replace
from workbench.model.secrets import Secrets
from workbench.model.step import Step, StepError
from workbench.model.target import ForkPoint, InstanceSetup, Launch
from workbench.model.values import Json, dumps, untag
from workbench.worker import child_calls, edit, finding, generators, model_calls, processes
from workbench.worker.branches import BranchWatch
from workbench.worker.channel import PRIVATE_FOLDER, Channel
from workbench.worker.confinement import confine
from workbench.worker.console import Console
from workbench.worker.fingerprint import absolute_paths_in, find_parts, fingerprint
from workbench.worker.host import Context, Host
from workbench.worker.instrument import instrument
from workbench.worker.load_errors import load_error
from workbench.worker.load_watch import LoadWatch
from workbench.worker.loader import Loader
from workbench.worker.log import mark_end_of_step
from workbench.worker.neighbour import OPERATION as NEIGHBOUR
from workbench.worker.neighbour import Neighbour
from workbench.worker.rescoring import Rescorer
from workbench.worker.reward_calls import RewardCalls
from workbench.worker.state.state import StateReader, state_of_modules
from workbench.worker.state_reads import StateReads
from workbench.worker.template import Template
from workbench.worker.tracer import Tracer, relocated
from workbench.worker.workdir import Workdir

_NO_REPLY = object()


class _InEnvironment:
    """A block that runs the user's code, which alone may be interrupted."""

    entered = False

    def __enter__(self) -> None:
        self.entered = True

    def __exit__(self, *failure: object) -> None:
        self.entered = False
        if sys.gettrace() is not None and "pdb" in sys.modules:
            sys.settrace(None)


class Instance:
    """Each `do_` method serves the request of that name."""

    _host: Host

    def __init__(self, channel: Channel, workdir: Workdir, parent: socket.socket) -> None:
        self._channel, self._workdir, self._parent = channel, workdir, parent
        self._in_environment = _InEnvironment()
        self._told_to_stop = False
        self._output = os.dup(1)  # The environment may point 1 elsewhere.
        self._console: Console | None = None
        self._branches: BranchWatch | None = None
        self._template: Template | None = None
        """The one that this is a fork of."""
        self._renders = self._captures = False
        self._reported_files: tuple[set[str], set[str], set[str]] = (set(), set(), set())

    def interrupt(self, number: int, frame: object) -> None:
        self._told_to_stop = True
        if self._in_environment.entered:
            raise Interruption("cancelled" if number == signal.SIGUSR1 else "timeout")

    def do_load(self, launch: Json, setup: Json, fork_point: ForkPoint | None = None) -> object:
        """With a fork point, the process becomes a template there if it can, and each of its forks goes on from it."""
        self._launch, self._setup = Launch.from_json(launch), InstanceSetup.from_json(setup)
        self._confine()
        if not finding.starts_a_program(self._launch):
            child_calls.install(self._workdir.short_folder)
        secrets = Secrets()
        arguments = secrets.expand(untag(self._launch.args))
        self._launch = secrets.expand_launch(self._launch)
        folders = dict.fromkeys((self._workdir.folder, self._workdir.short_folder), PRIVATE_FOLDER)
        self._channel.hide(folders)
        self._channel.report_secrets(secrets.values)
        self._channel.root = self._launch.root + os.sep
        self._loader = Loader(self._setup.sources)
        self._channel.new_files = self._new_files
        if finding.may_import(self._launch):
            self._loader.install(self._launch)
        context = Context(self._launch, arguments, self._workdir.work, self._channel.ask)
        self._channel.questions.clear()
        watch = LoadWatch(self._workdir) if fork_point and sys.platform == "linux" and processes.may_fork() else None
        with self._in_environment, watch or contextlib.nullcontext():
            host, candidate = finding.find_environment(self._launch, self._workdir)
            self._candidate = host.load_ahead(candidate, context) if fork_point == "imported" else candidate
        if watch and not self._can_fork(watch, candidate):
            watch = None
        elif watch and fork_point == "imported":
            if self._become_template(watch, lambda: state_of_modules(self._loader.modules()), is_loaded=False):
                self._channel.receive()  # The constructor runs only once the app wants an instance.
            watch = None
        with self._in_environment, watch or contextlib.nullcontext():
            self._host = host.open(self._candidate, context)
            if watch:
                with contextlib.suppress(Exception):  # The episode that needs that part meets the same failure.
                    self._host.prepare()
        if self._setup.traced_file:
            instrument({os.path.join(self._launch.root, self._setup.traced_file), *self._loader.sources})
        self._neighbour = Neighbour(self._host, host, candidate, context)
        self._read_while_loading = self._workdir.read - self._workdir.written
        self._state = StateReader(self._host, self._loader, self._workdir)
        if watch and self._can_fork(watch, candidate, type(self._host.subject)):
            is_later_fork = self._become_template(watch, self._state.before_reset, is_loaded=True)
            self._state.note_generators()
            return _NO_REPLY if is_later_fork else None  # The parent answers for it.
        if watch:
            self._channel.ask("fork_earlier")
        return None

    def _can_fork(self, watch: LoadWatch, *parts: object) -> bool:
        modules = (each.__module__ for each in parts if isinstance(each, (type, FunctionType)))
        return self._channel.questions <= {"yaml"} and watch.can_fork((self._launch.location, *modules))

    def _become_template(self, watch: LoadWatch, state: Callable[[], Json], is_loaded: bool) -> bool:
        """Returns in each fork, or in this process if it cannot be one after all. True in a fork after the first."""
        with self._workdir.unwatched():
            digest = self._digest(state())
            sources, data = find_parts(self._launch, self._loader.sources, ())
            named = absolute_paths_in(sources.values(), self._launch)
            stamps = watch.stamps([*data, *named, os.path.join(self._launch.root, "")])
        if stamps is None or not self._channel.ask("may_be_template", digest=digest):
            return False
        self._channel.send_template(stamps, is_loaded)
        self._template, seeded = Template(self._workdir), watch.seeding.seeded()
        is_first = self._template.fork()
        self._channel.send_pid()
        generators.reseed(seeded)
        if self._workdir.databases:
            with self._workdir.unwatched():
                generators.reseed_sqlite()
        model_calls.guard.watch_forks()
        return not is_first

    def _digest(self, state: Json) -> str:
        text = dumps(state).replace(self._workdir.folder, "").replace(self._workdir.short_folder, "")
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def _confine(self) -> None:
        with self._parent as parent:
            wanted = self._setup.confinement
            if wanted and not confine(self._workdir.folder, self._launch, wanted, parent) and wanted.required:
                self._channel.ask("may_go_unconfined")

    def _new_files(self) -> list[list[str]] | None:
        """The user's files that were read, compiled and written. None is ever forgotten, so counting them will do."""
        read, compiled, written = self._reported_files
        workdir, sources = self._workdir, self._loader.sources
        if len(workdir.read) == len(read) and len(sources) == len(compiled) and len(workdir.written) == len(written):
            return None
        now = self._reported_files = set(workdir.read), set(sources), set(workdir.written)
        return [[*(now[0] - read), *(now[1] - compiled)], [*(now[2] - written)]]

    def do_describe(self) -> Json:
        with self._in_environment:
            described, names = self._host.describe(), finding.names_of(self._candidate, self._launch)
        self._workdir.tracking = False
        sources, data = find_parts(self._launch, self._loader.sources, self._read_while_loading)
        registered = "" if os.path.isabs(location := self._launch.location) or self._launch.attribute else location
        framework = f"{described.framework} {described.framework_version}{registered}{described.fingerprint}"
        described = replace(
            described,
            operations=tuple(self._operations().values()),
            abilities=self._host.abilities,
            notes=(*filter(None, [self._launch.chosen]), *described.notes),
            fingerprint=fingerprint(self._launch.root, sources, data, framework),
        )
        digest = self._digest(self._state.before_reset()) if "state" in self._host.abilities else ""
        self._workdir.tracking = True
        return {"description": described, "sources": sources, "data": data, "names": names, "digest": digest}

    def do_scenarios(self, query: str, offset: int, limit: int) -> Json:
        with self._in_environment:
            return [scenario.to_json() for scenario in self._host.scenarios(query, offset, limit)]

    def do_search_rows(self, query: str, offset: int, limit: int) -> Json:
        from workbench.worker.scenario_search import search_rows

        with self._in_environment:
            return search_rows(self._host, query, offset, limit)

    def do_scenario_row(self, scenario: str) -> Json:
        """As JSON text, which may hold NaN."""
        with self._in_environment:
            return json.dumps(self._host.scenario_row(scenario))

    def do_solution(self, scenario: str | None, seed: int) -> Json:
        with self._in_environment:
            actions = self._host.solution(scenario, seed)
        return None if actions is None else [action.to_json() for action in actions]

    def do_verifier(self, scenario: str | None) -> Json:
        return self._host.verifier(scenario).to_json()

    def do_reset(self, scenario: str | None, seed: int, render: bool, capture: bool) -> Json:
        self._renders, self._captures = render, capture and "state" in self._host.abilities
        model_calls.guard.begin_episode()
        step = self._host.contract.onto(self._play(self._host.reset, scenario, seed), None)
        state = self._state.whole() if self._captures else None
        return {"step": self._rendered(step), "state": state}

    def do_step(self, action: Json) -> Json:
        return {"step": self._finished(self._act(action))}

    def do_steps(self, actions: list[Json]) -> Json:
        """Each step is sent at once, so that a crash loses none."""
        actions, self._told_to_stop = self._with_own_folder(actions), False
        for played, action in enumerate(actions[:-1], 1):
            step = self._act(action)
            if step.ended or step.tools is not None or self._told_to_stop:
                return {"step": self._finished(step)}
            step = self._finished(step)
            mark_end_of_step(self._output)
            self._channel.send({"ok": {"step": step, "more": len(actions) - played}})
        return self.do_step(actions[-1])

    def do_trace(self, action: Json, source: Json) -> Json:
        if self._template:
            gc.unfreeze()  # The tracer asks the collector for the user's functions.
        reads = StateReads(self._host, self._state.scopes, self._workdir.work)
        tracer = Tracer(self._absolute(source), self._loader.sources, self._host.reward_is_inline, reads)
        with tracer.tracing():
            step = self._act(action)
        return {"step": self._finished(step), "trace": tracer.result()}

    def do_debug(self, action: Json, source: Json) -> Json:
        from workbench.worker.debugger import stopping_at

        with stopping_at(self._absolute(source), self._channel):
            step = self._act(action)
        return {"step": self._finished(step)}

    def do_score_twice(self, action: Json, sources: dict[str, Json]) -> Json:
        rescorer = Rescorer({name: self._absolute(source) for name, source in sources.items()})
        with rescorer.watching():
            step = self._act(action)
        with self._in_environment:
            return {"step": step.to_json(), "scores": rescorer.scores()}

    def do_grade_as_trainer(self, plans: list[Json], sources: dict[str, Json], burst: bool) -> Json:
        from workbench.worker.trainer_trial import Trainer

        another = self._neighbour.another if "neighbour" in self._host.abilities else None
        trainer = Trainer(self._host, another, {name: self._absolute(source) for name, source in sources.items()})
        played = [
            (scenario, seed, list(map(Action.from_json, self._with_own_folder(actions))))
            for scenario, seed, actions in plans
        ]
        with self._in_environment:
            return trainer.run(played, burst)

    def do_watch_uses(self) -> None:
        from workbench.worker.use_watch import UseWatch

        self._use_watch = UseWatch(self._workdir)

    def do_uses(self) -> Json:
        return self._use_watch.taken().to_json()

    def do_probe(self, probe: str, arguments: dict[str, Any]) -> Json:
        from workbench.worker.probes import run_probe

        with self._in_environment:
            return run_probe(self._host, self._state.whole, probe, self._with_own_folder(arguments))

    def do_watch_rewards(self, terms: list[Json], every_step: bool) -> None:
        everything = every_step and self._host.reward_is_inline
        self._reward_calls = RewardCalls(list(map(self._absolute, terms)), self._loader.sources, everything)
        self._reward_calls.start()

    def do_reward_calls(self) -> Json:
        return self._reward_calls.stop()

    def do_watch_branches(self, terms: list[Json]) -> None:
        sources = list(map(Source.from_json, terms))
        self._branches = BranchWatch(sources, self._loader.sources, self._host.reward_is_inline, self._launch.root)

    def do_branches(self) -> Json:
        return self._branches and self._branches.result()

    def do_evaluate(self, code: str) -> Json:
        self._console = self._console or Console(self._host)
        with self._in_environment:
            return self._console.evaluate(code).to_json()

    def do_close(self) -> NoReturn:
        try:
            with self._in_environment:
                self._host.close()
                self._neighbour.close()
            if self._template and not processes.has_children():
                self._template.release()
                self._channel.hand_over()
        except BaseException as failure:
            self._channel.send({"ok": describe_failure(failure)})
        finally:
            os._exit(0)

    def _with_own_folder(self, data: Json) -> Json:
        if not self._channel.names_private_folder:
            return data
        return json.loads(dumps(data).replace(PRIVATE_FOLDER, dumps(self._workdir.folder)[1:-1]))

    def _act(self, data: Json) -> Step:
        action = Action.from_json(self._with_own_folder(data))
        move = self._host.step if action.op is None else self._operate
        if self._branches is None:
            step = self._play(move, action)
        else:
            with self._branches.step():
                step = self._play(move, action)
        return self._host.contract.onto(step, action)

    def _operations(self) -> dict[str, Tool]:
        abilities = self._host.abilities
        generic = (*(edit.OPERATIONS if "operate" in abilities else ()), *([NEIGHBOUR] * ("neighbour" in abilities)))
        return {operation.name: operation for operation in (*self._host.operations, *generic)}

    def _operate(self, action: Action) -> Step:
        offered = self._operations()
        arguments = untag(action.args)
        try:
            operation = offered.get(action.op or "")
            if operation is None:
                raise InputError(f"There is no operation '{action.op}'.", suggest(action.op or "", offered))
            if operation is NEIGHBOUR:
                return self._neighbour.move(action.args)
            if operation not in edit.OPERATIONS:
                return self._host.operate(operation.name, arguments)
            if arguments.keys() != operation.parameters.keys():
                raise InputError(f"Write it as :{operation.signature}.")
            value = arguments.get("value", pointer.MISSING)
            edit.edit_state(self._host, self._state.scopes(), self._workdir.work, str(arguments["path"]), value)
        except InputError as error:
            return Step(error=StepError("invalid", f"{error.message} {error.hint}".strip()))
        return Step()

    def _play(self, move: Callable[..., Step], *arguments: object) -> Step:
        started = time.perf_counter_ns()
        try:
            with self._in_environment:
                step = move(*arguments)
        except WorkbenchError:
            raise
        except BaseException as failure:
            step = Step(error=self._workdir.watch.explained(describe_failure(failure)))
        return replace(model_calls.guard.onto(step), duration=(time.perf_counter_ns() - started) // 1000 / 1e6)

    def _finished(self, step: Step) -> Step:
        return self._rendered(replace(step, changes=self._state.changes()) if self._captures else step)

    def _rendered(self, step: Step) -> Step:
        if not self._renders or (step.error and step.error.fatal):
            return step
        with self._in_environment:
            return self._host.with_rendering(step)

    def _absolute(self, data: Json) -> Source:
        source = Source.from_json(data)
        return relocated(replace(source, file=os.path.join(self._launch.root, source.file)))


def _install_breakpoint(channel: Channel) -> None:
    def hook(*args: Any, **kwargs: Any) -> None:
        if os.environ.get("PYTHONBREAKPOINT") != "0" and channel.ask("can_debug"):
            from workbench.worker.debugger import stop_in

            stop_in(sys._getframe(1), channel)
        else:
            print("breakpoint() passed: nobody is at the terminal for this instance.", file=sys.stderr)

    sys.breakpointhook = hook


def main(requests: int, replies: int, bell: int, parent: int, folder: str) -> NoReturn:
    channel, workdir = Channel(requests, replies, bell), Workdir(folder)
    instance = Instance(channel, workdir, socket.socket(fileno=parent))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable()
    signal.signal(signal.SIGUSR1, instance.interrupt)
    signal.signal(signal.SIGUSR2, instance.interrupt)
    generators.reseed({})
    _install_breakpoint(channel)
    model_calls.install()
    try:
        workdir.enter()
    except OSError as error:
        channel.receive()
        hint = "Free some disk space, or set TMPDIR to a folder that has some."
        channel.send_error(RunError(f"Cannot make the environment's folder: {error.strerror}.", hint))
        os._exit(1)
    while True:
        request = channel.receive()
        name = request.pop("do")
        model_calls.guard.permit(request.pop("model_calls", "none"))
        try:
            if (reply := getattr(instance, f"do_{name}")(**request)) is not _NO_REPLY:
                # Source code must come back exactly as it is, since it is sent here again to be run.
                channel.send({"ok": reply}, verbatim=name == "describe")
        except WorkbenchError as error:
            channel.send_error(error)
        except BaseException as failure:
            channel.send_error(load_error(failure, workdir.watch.explained(describe_failure(failure)), channel.root))
        if name == "steps":
            channel.wake_parent()
