"""Each task of a bundle is a scenario, and the person is its agent and its judge."""

from __future__ import annotations

import importlib.metadata
import logging
from collections.abc import Iterator
from dataclasses import replace
from types import ModuleType
from typing import Any

from workbench.frameworks.agentenv import apps
from workbench.frameworks.agentenv.bundle.deployment import Deployment
from workbench.frameworks.agentenv.bundle.folder import Folder
from workbench.frameworks.agentenv.bundle.run import TaskRun
from workbench.frameworks.agentenv.bundle.scores import unpooled
from workbench.frameworks.agentenv.bundle.script import Script
from workbench.frameworks.agentenv.bundle.task import Node, read_task
from workbench.frameworks.agentenv.source import SourceHost
from workbench.frameworks.agentenv.turns import played
from workbench.frameworks.agentenv.wire import Lost, Refused
from workbench.model.action import Action
from workbench.model.description import Description, Scenario, TermSpec, Tool
from workbench.model.errors import InputError, suggest
from workbench.model.rules import CLOCK, SCORE, Rules, role_operation
from workbench.model.step import Step, StepError, Term
from workbench.model.target import Launch
from workbench.model.text import clip
from workbench.worker.host import FIRST_PAGE, Context, Host, observed

_OWN_TERM = "task score"


class BundleHost(Host):
    abilities = ("state", "operate", "trace", "evaluate", "debug", "cancel")
    operations = (SCORE, CLOCK, role_operation())
    hidden_attributes = apps.BOOKKEEPING
    _run: TaskRun

    @classmethod
    def warm(cls, launch: Launch) -> None:
        SourceHost.warm(launch)

    def __init__(self, candidate: str, context: Context) -> None:
        logging.getLogger("mcp.server.streamable_http").addFilter(_is_news)
        logging.getLogger("agent_env").setLevel(logging.WARNING)
        self._folder = Folder(candidate)
        self._urls, self._ask = dict(context.arguments), context.ask
        self._chosen = str(self._urls.pop("reward")) if "reward" in self._urls else None
        for name in self._urls:
            if name not in self._folder.envs:
                raise InputError(f"The bundle has no env '{name}'.", suggest(name, ["reward", *self._folder.envs]))
        self._tasks: dict[str, dict[str, Node]] = {}
        self._broken: dict[str, InputError] = {}
        self._scripts: dict[str, Script] = {}
        for name, entry in self._folder.tasks.items():
            try:
                self._tasks[name] = self._checked(read_task(entry))
            except InputError as error:
                self._broken[name] = error
        if not self._tasks:
            raise next(iter(self._broken.values()))
        self.subject = self._deployment = Deployment(self._folder, self._urls, context)
        self._deployment.prepare(next(iter(self._tasks.values())))
        self._described = self._deployment.tools()
        self._shown: tuple[Rules | None, tuple[Tool, ...]] = (None, ())

    def _checked(self, nodes: dict[str, Node]) -> dict[str, Node]:
        for node in nodes.values():
            if node.type == "env_outcome_verifier":
                reference = str(node.step.file_artifact_id)
                with node.blamed():
                    self._scripts[reference] = self._scripts.get(reference) or Script(self._folder.file(reference))
        return nodes

    def _scripts_of(self, nodes: dict[str, Node]) -> dict[str, Script]:
        outcomes = (node for node in nodes.values() if node.type == "env_outcome_verifier")
        return {node.id: self._scripts[str(node.step.file_artifact_id)] for node in outcomes}

    def describe(self) -> Description:
        return Description(
            name=self._folder.name,
            framework="AgentEnv",
            framework_version=importlib.metadata.version("agentenv-framework"),
            summary=self._folder.summary,
            tools=self._described,
            accepts_text=True,
            terms=tuple({term.name: term for term in self._declared_terms()}.values()),
            end_conditions=(
                "The agent says something without calling a tool, at the task's last prompt, and any rubric is marked.",
                "The agent sends finish: each prompt that is left gets an empty answer.",
            ),
            scenarios=tuple(self.scenarios("", 0, FIRST_PAGE)),
            scenario_count=len(self._folder.tasks),
            notes=(
                "AgentEnv has no seed. The seed goes to `random` and to numpy.",
                *(error.message for error in self._broken.values()),
                *(
                    f"The env '{name}' is reached by URL. Every rewind and replay calls it again."
                    for name in self._urls
                ),
            ),
        )

    def _declared_terms(self) -> Iterator[TermSpec]:
        for nodes in self._tasks.values():
            verifiers, scripts = [node for node in nodes.values() if node.is_verifier], self._scripts_of(nodes)
            deciding = [self._chosen] if self._chosen else [node.id for node in unpooled(verifiers)]
            for node in verifiers:
                source = scripts[node.id].source if node.id in scripts else node.source
                yield TermSpec(node.id, float(deciding == [node.id]), description=node.type, source=source)

    def scenarios(self, query: str, offset: int, limit: int) -> list[Scenario]:
        every = (Scenario(name, clip(self._summary(name), 200)) for name in self._folder.tasks)
        return [each for each in every if query.casefold() in f"{each.id} {each.summary}".casefold()][offset:][:limit]

    def _summary(self, name: str) -> str:
        if name in self._broken:
            return self._broken[name].message
        prompts = (str(node.step.prompt or "") for node in self._tasks[name].values() if node.type == "prompt_agent")
        return next(prompts, "No prompt: " + ", ".join(self._tasks[name]))

    def reset(self, scenario: str | None, seed: int) -> Step:
        name = next(iter(self._tasks)) if scenario is None else scenario
        if name not in self._tasks:
            unknown = InputError(f"There is no scenario '{name}'.", suggest(name, self._folder.tasks))
            raise self._broken.get(name, unknown)
        if self._urls:
            self._ask("may_wipe")
        nodes = self._tasks[name]
        scoring = [node.id for node in nodes.values() if node.is_verifier or node.step is None]
        if self._chosen is not None and self._chosen not in scoring:
            raise InputError(f"The task '{name}' has no verifier '{self._chosen}'.", suggest(self._chosen, scoring))
        self._deployment.begin(nodes, seed)
        self._run, self._shown = TaskRun(nodes, self._deployment, self._scripts_of(nodes)), (None, self._described)
        self._run.advance()
        return self._after(Step())

    def step(self, action: Action) -> Step:
        if action.finish:
            self._run.finish()
        elif self._run.open_rubrics and self._run.prompt is None:
            message = "The agent has answered. Mark the rubric with :score, or send finish to leave it unscored."
            return Step(error=StepError("invalid", message))
        elif action.calls:
            return self._after(played(lambda: self._deployment.call(action.calls)))
        else:
            self._run.answer(action.say or "")
        return self._after(Step())

    def operate(self, name: str, arguments: dict[str, Any]) -> Step:
        if name != SCORE.name:
            return self._after(played(lambda: self._deployment.operate(name, arguments)))
        self._run.checklist.mark(arguments, self._run.open_rubrics)
        self._run.advance()
        return self._after(Step())

    def _after(self, step: Step) -> Step:
        """The step, with whatever the task has done since the one before."""
        if step.ended:
            return step
        run, (rules_before, tools_before) = self._run, self._shown
        try:
            rules, tools = self._deployment.rules(), self._deployment.tools()
            self._deployment.look()
        except (Lost, Refused) as failure:
            rules, tools = rules_before or Rules(), tools_before
            step = step if run.ended else replace(step, error=StepError("crash", str(failure)))
        rules = replace(rules, stages=run.stages, checklist=tuple(run.checklist.lines.values()))
        self._shown = rules, tools
        step = replace(
            step,
            observation=run.conversation.take_news() or step.observation,
            terms=tuple(run.take_terms()),
            error=run.error or step.error,
            rules=None if rules == rules_before else rules,
            tools=None if tools == tools_before else tools,
        )
        return self._graded(step) if run.ended and run.error is None else step

    def _graded(self, step: Step) -> Step:
        scores, (deciding, unknown) = self._run.scores, self._run.reward(self._chosen)
        step = replace(step, terminated=True, info=observed({"scores": scores}))
        if unknown:
            return replace(step, terms=(*step.terms, Term(_OWN_TERM, None, status="not_evaluated", reason=unknown)))
        names = [node.id for node in deciding]
        reward = min(scores[name] for name in names)
        terms = [
            replace(term, weight=1.0, contribution=reward) if [term.name] == names else term for term in step.terms
        ]
        if not any(term.weight for term in terms):
            reason = f"The lowest of {', '.join(names)}. AgentEnv keeps them apart; --arg reward=STEP chooses one."
            reason = reason if len(names) > 1 else f"The score of {names[0]}, from an earlier step."
            terms.append(Term(_OWN_TERM, reward, reason=reason, contribution=reward))
        return replace(step, reward=reward, terms=tuple(terms))

    def attributes(self) -> dict[str, Any]:
        found = self._deployment.attributes().items()
        return {name: value for name, value in found if not self.is_bookkeeping(name, value)}

    def holder_of(self, name: str) -> Any:
        return self._deployment.holder()

    def is_bookkeeping(self, name: str, value: Any) -> bool:
        """The clock's URL has another port in each instance."""
        return type(value) is str and value.startswith("http://127.0.0.1:") and value.endswith("/clock/time")

    def modules(self) -> list[ModuleType]:
        return []

    def close(self) -> None:
        self._deployment.close()


def _is_news(record: logging.LogRecord) -> bool:
    """The MCP server logs a traceback whenever a verifier hangs up on it."""
    return record.msg != "Error in standalone SSE writer"
