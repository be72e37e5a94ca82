"""One row as an episode: its prompt, a completion with any tool calls, and the rewards."""

from __future__ import annotations

import copy
import inspect
import itertools
import linecache
import math
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

from workbench.frameworks.reward import FRAMEWORK
from workbench.frameworks.reward.calling import Trl, Verl, finished, is_for_verl
from workbench.frameworks.reward.rows import SAVE_ROWS, Row, Rows, nearby
from workbench.frameworks.reward.tools import Tools, arguments_of, described, methods_of, run_calls
from workbench.frameworks.reward.trainer_setup import Reward, Setup
from workbench.frameworks.shared.chat import news
from workbench.frameworks.shared.frames import seed_generators
from workbench.model.action import Action
from workbench.model.description import Description, Scenario, TermSpec, Tool
from workbench.model.errors import InputError, suggest
from workbench.model.failure import is_user_code
from workbench.model.step import Step, StepError
from workbench.model.text import clip
from workbench.worker.host import FIRST_PAGE, Context, Host, observed

_ROW = "dataset_row"
_NO_PROMPT = [{"role": "user", "content": ""}]


class RewardHost(Host):
    def __init__(self, candidate: str, context: Context) -> None:
        self._name, arguments = context.launch.attribute or Path(candidate).stem, context.arguments
        self._setup = setup = Setup(candidate, context.launch.attribute, arguments)
        self._notes = list(setup.notes)
        # Seeding where nothing draws would show as state that two environments share.
        own = (entry for path, entry in list(linecache.cache.items()) if is_user_code(path))
        self._draws = any("random" in line for entry in own for lines in entry[2:3] for line in lines)
        self._is_routed = isinstance(setup.environment, dict)
        factories = setup.environment if self._is_routed else {None: setup.environment} if setup.environment else {}
        # One of each is made, and then reset for every episode, as in TRL's pool.
        self._pool = {name: _made(factory) for name, factory in factories.items()}
        self._environment = next(iter(self._pool.values()), None)
        self._episode = SimpleNamespace()
        self.subject = self._episode if self._environment is None else self._environment
        self._rewards = [*setup.rewards, *_own_rewards(list(self._pool.values()))]
        if not self._rewards:
            hint = "Give the class a get_reward method, or name a reward function too, after a comma."
            raise InputError(f"{self._name} has no reward.", hint)
        self._rows = self._read_rows(Path(candidate).parent, context)
        self._trainer = self._choose_trainer(arguments, context.launch.root)

    def _read_rows(self, folder: Path, context: Context) -> Rows | None:
        if (data := context.arguments.get("data")) is None:
            if self._pool and not self._is_routed:
                return None
            beside = f" Beside the file are {', '.join(found[:8])}." if (found := nearby(folder)) else ""
            raise InputError(
                f"Which rows is {self._name} to be played on?{beside}", "Add --data FILE." if found else SAVE_ROWS
            )
        rows = Rows(folder / str(data), context.parse_yaml)
        for column in ["environment"] if self._is_routed else [] if self._pool else ["prompt"]:
            if column not in rows.columns:
                raise InputError(
                    f"{rows.path} has no column '{column}', only {', '.join(rows.columns):.200}.", SAVE_ROWS
                )
        return rows

    def _choose_trainer(self, arguments: dict[str, Any], root: str) -> Trl | Verl:
        columns = self._rows.columns if self._rows else []
        for_verl = [each.name for each in self._setup.rewards if is_for_verl(each, columns)]
        if for_verl and len(for_verl) < len(self._rewards):
            raise InputError(f"{for_verl[0]} is written for verl, and other rewards for TRL.", "Open them separately.")
        if (unused := "tokenizer" if for_verl else "reward_kwargs") in arguments:
            raise InputError(f"{'verl' if for_verl else 'TRL'}'s reward functions take no {unused}.", "Leave it out.")
        if for_verl:
            for each in filter(Verl.is_built_in_style, self._rewards):
                self._notes.append(
                    f"{each.name} takes no data_source, so it gets the response and the ground truth by position, as "
                    "verl's own scorers do. verl could not call it as a custom_reward_function."
                )
            return Verl(self._rewards, columns, arguments.get("reward_kwargs", {}))
        if self._rows and self._rows.is_csv:
            typed = (f"{column} as {kind}" for column, kind in self._rows.type_cells().items())
            self._notes.append(f"The CSV is read as `datasets` reads it: {', '.join(typed)}.")
        tokenizer = arguments.get("tokenizer")
        if tokenizer is not None and Path(root, str(tokenizer)).is_dir():
            tokenizer = str(Path(root, str(tokenizer)))
        return Trl(self._rewards, columns, bool(self._pool), tokenizer)

    def _tools(self) -> Tools:
        own = {} if self._environment is None else methods_of(self._environment)
        return {tool.__name__: tool for tool in self._setup.tools} | own

    def _described_tools(self) -> tuple[Tool, ...]:
        return tuple(itertools.starmap(described, self._tools().items()))

    def describe(self) -> Description:
        tools = self._described_tools()
        ending = "The agent takes a turn without a tool call." if tools else "The agent answers."
        return Description(
            name=self._name,
            framework=FRAMEWORK.name,
            summary=f"Called as {self._trainer.title} calls them, with a batch of one completion.",
            tools=tools,
            accepts_text=True,
            terms=tuple(
                TermSpec(each.name, each.weight, description=each.about, source=each.source) for each in self._rewards
            ),
            end_conditions=(ending, "finish is an empty answer."),
            max_steps=None if tools or self._is_routed else 1,
            scenarios=tuple(self.scenarios("", 0, FIRST_PAGE)),
            scenario_count=len(self._rows or ()),
            notes=tuple(self._notes),
        )

    def scenarios(self, query: str, offset: int, limit: int) -> list[Scenario]:
        if (rows := self._rows) is None:
            return []
        skipped = 0 if query else offset
        texts = ((str(index), _summary(rows[index])) for index in range(skipped, len(rows)))
        found = (
            Scenario(name, clip(text, 200)) for name, text in texts if query.casefold() in f"{name} {text}".casefold()
        )
        return list(itertools.islice(found, offset - skipped, offset - skipped + limit))

    def _row(self, scenario: str | None) -> Row:
        if self._rows is None:
            if scenario is not None:
                raise InputError(f"There is no scenario '{scenario}'.", "Scenarios are the rows of --data FILE.")
            return {"prompt": copy.deepcopy(_NO_PROMPT)}
        name = scenario or "0"
        if not (name.isascii() and name.isdecimal() and len(name) < 20 and int(name) < len(self._rows)):
            raise InputError(f"There is no scenario '{name}'.", f"The rows are numbered 0 to {len(self._rows) - 1}.")
        return copy.deepcopy(self._rows[int(name)])

    def scenario_row(self, scenario: str) -> Any:
        return None if self._rows is None else self._rows[int(scenario)]

    def reset(self, scenario: str | None, seed: int) -> Step:
        row = self._row(scenario)
        prompt = copy.deepcopy(row.get("prompt", _NO_PROMPT))
        if not _is_conversation(prompt) and (self._pool or self._setup.tools or not isinstance(prompt, str)):
            wanted = "messages" if self._pool or self._setup.tools else "text or messages"
            message = f"The prompt of row {scenario or 0} is {prompt!r:.60}, and the trainer needs {wanted}."
            raise InputError(message, 'Messages are written [{"role": "user", "content": "…"}], in JSONL or Parquet.')
        if self._draws:
            seed_generators(seed)
        vars(self._episode).clear()
        setattr(self._episode, _ROW, row)
        if isinstance(self._trainer, Trl):
            self._episode.trainer_state = SimpleNamespace(global_step=0, max_steps=1, epoch=0.0, log_history=[])
        self._prompt, self._completion, self._tool_turns = prompt, list[Row](), 0
        if self._pool:
            self._reset_environment(row, prompt[-1])
        observation = prompt if isinstance(prompt, str) else news(prompt, first_turn=True)
        return Step(observation=observation, tools=self._described_tools() if self._is_routed else None)

    def _reset_environment(self, row: Row, last: Row) -> None:
        keywords = dict(row)
        name = keywords.pop("environment") if self._is_routed else None
        if name not in self._pool:
            raise InputError(f"The row asks for the environment {name!r}.", suggest(str(name), map(str, self._pool)))
        self.subject = self._environment = self._pool[name]
        if (added := self._environment.reset(**keywords)) is not None:
            parts = [last["content"], added]
            if isinstance(added, list) or isinstance(last["content"], list):
                parts = [[{"type": "text", "text": each}] if isinstance(each, str) else each for each in parts]
            last["content"] = parts[0] + parts[1]

    def step(self, action: Action) -> Step:
        tools = self._tools()
        if action.calls and not tools:
            return Step(
                error=StepError("invalid", f"There is no tool '{action.calls[0].tool}'. A turn here is text: say TEXT")
            )
        message: Row = {"role": "assistant", "content": action.say or ""}
        self._completion.append(message)
        if action.calls:
            functions = ({"name": call.tool, "arguments": arguments_of(call)} for call in action.calls)
            message["tool_calls"] = [{"type": "function", "function": each} for each in functions]
            if self._tool_turns == self._setup.most_tool_turns:
                return self._graded(truncated=True)
            self._tool_turns += 1
            results, error = run_calls(action.calls, tools)
            self._completion += results
            return Step(observation=news(results, first_turn=True), error=error)
        return self._graded(truncated=False)

    def _graded(self, truncated: bool) -> Step:
        row, text = getattr(self._episode, _ROW), self._completion[-1]["content"]
        if isinstance(self._trainer, Verl):
            terms, info = self._trainer.score(self._rewards, row, text)
        else:
            completion = text if isinstance(self._prompt, str) else self._completion
            state = self._episode.trainer_state
            terms, info = self._trainer.score(self._rewards, row, self._prompt, completion, state, self._environment)
        error = next((term.error for term in terms if term.error), None)
        paid = [term.contribution for term in terms if term.contribution is not None]
        return Step(
            reward=math.fsum(paid) if paid and not error else None,
            terminated=not truncated,
            truncated=truncated,
            terms=tuple(terms),
            error=error,
            info=observed(info) or None,
        )

    def attributes(self) -> dict[str, Any]:
        return super().attributes() | vars(self._episode)

    def holder_of(self, name: str) -> Any:
        return self._episode if name in vars(self._episode) else self.subject

    def modules(self) -> list[ModuleType]:
        return [self._setup.module]

    def close(self) -> None:
        """TRL closes nothing, and a method named `close` is a tool."""


def _made(factory: Any) -> Any:
    name = getattr(factory, "__name__", "The environment factory")
    try:
        inspect.signature(factory).bind()
    except TypeError as error:
        hint = "In the file, wrap it in functools.partial, and give that to the trainer as environment_factory."
        raise InputError(f"TRL calls {name} without arguments: {error}.", hint) from None
    environment = factory()
    if not inspect.isfunction(getattr(type(environment), "reset", None)):
        hint = "If it is a reward function, make an instance of it in the file, and name that."
        raise InputError(f"{name} has no reset method, which TRL needs of an environment.", hint)
    return environment


def _own_rewards(environments: list[Any]) -> list[Reward]:
    """Each class's get_reward is a term, which has no score in the episodes of another class."""

    def reward_of(kind: Any) -> Reward:
        def get_reward(environments: list[Any], **others: Any) -> list[Any]:
            return [finished(each.get_reward()) if type(each) is kind else None for each in environments]

        return Reward(kind.__name__, get_reward, written=kind.get_reward)

    kinds = dict.fromkeys(map(type, environments))
    return [reward_of(kind) for kind in kinds if inspect.isfunction(getattr(kind, "get_reward", None))]


def _is_conversation(prompt: Any) -> bool:
    return (
        isinstance(prompt, list) and bool(prompt) and all(isinstance(each, dict) and "role" in each for each in prompt)
    )


def _summary(row: Row) -> str:
    """The last message, since a system prompt is the same in every row."""
    prompt: Any = row.get("prompt") or ""
    content = prompt[-1].get("content") or "" if _is_conversation(prompt) else prompt
    if isinstance(content, list):
        content = " ".join(str(each.get("text") or "") for each in content if isinstance(each, dict))
    return " ".join(str(content).split())
