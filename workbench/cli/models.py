"""Options that name a model. Imports little, since `--help` loads it."""

from __future__ import annotations

import functools
import math
from pathlib import Path
from typing import Any

import click

from workbench.cli.options import (
    Command,
    amount_option,
    count_option,
    file_option,
    key_values,
    open_store,
    seconds_option,
)
from workbench.model.text import read_text

JUDGE_JOBS = 4


def endpoint_options(command: Command) -> Command:
    """Adds `endpoint`, which is None without --model."""

    @click.option("--model", metavar="NAME", help="The model's name at an OpenAI-compatible endpoint.")
    @click.option("--base-url", metavar="URL", help="The endpoint's URL. Default: $OPENAI_BASE_URL.")
    @click.option(
        "--key-variable",
        metavar="NAME",
        help="The variable that holds the API key. Default: OPENAI_API_KEY, sent only to $OPENAI_BASE_URL or OpenAI.",
    )
    @click.option(
        "--sampling",
        multiple=True,
        metavar="KEY=VALUE",
        callback=key_values,
        help="A field to add to each request, such as temperature=0.7. The value null removes a field.",
    )
    @seconds_option("--model-timeout", help="The time limit for a reply. Default: 300.")
    @functools.wraps(command)
    def with_endpoint(
        model: str | None,
        base_url: str | None,
        key_variable: str | None,
        sampling: dict[str, Any],
        model_timeout: float | None,
        **rest: Any,
    ) -> Any:
        if model is None:
            _need_model(base_url, key_variable, sampling, model_timeout)
            return command(endpoint=None, **rest)
        from workbench.llm.endpoint import Endpoint

        settings = {"key_variable": key_variable, "sampling": sampling, "timeout": model_timeout}
        return command(endpoint=Endpoint.named(model, base_url, **settings), **rest)

    return with_endpoint


def _need_model(*given: object) -> None:
    if any(given):
        raise click.UsageError("Those options are for a model: add --model NAME.")


def _prices(context: click.Context, _: click.Parameter, text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    try:
        sent, made = map(float, text.split(","))
    except ValueError:
        sent = made = math.nan
    if not (0 <= sent < math.inf and 0 <= made < math.inf):
        raise click.BadParameter("write the price of a million tokens in and out, as in 0.15,0.60.")
    return sent, made


def seat_options(command: Command) -> Command:
    """Adds `plan`, which is None without --model or --policy."""

    @click.option(
        "--policy",
        metavar="POLICY",
        help="An agent that needs no model: nothing, random, reference, FILE.py:NAME or a2a:URL.",
    )
    @endpoint_options
    @click.option("--agent", metavar="NAME", help="The agent's name in comparisons. Default: the model or policy.")
    @click.option("--system", metavar="TEXT", help="A system prompt to put before the environment's own.")
    @count_option(
        "--max-steps",
        help="The most turns that the agent takes in an episode. Default: the environment's limit, or else 50 "
        "(1,000 for reference and FILE.py:NAME).",
    )
    @count_option("--token-limit", help="Stop once the whole run has used this many tokens.")
    @amount_option("--cost-limit", help="Stop once the whole run has cost this much. Needs --price.")
    @click.option(
        "--price",
        callback=_prices,
        metavar="IN,OUT",
        help="The price of a million input tokens and of a million output tokens.",
    )
    @functools.wraps(command)
    def with_plan(
        policy: str | None,
        endpoint: Any,
        agent: str | None,
        system: str | None,
        max_steps: int | None,
        token_limit: int | None,
        cost_limit: float | None,
        price: tuple[float, float] | None,
        **rest: Any,
    ) -> Any:
        settings = (agent, system, max_steps, token_limit, cost_limit, price)
        if policy is not None:
            if endpoint is not None:
                raise click.UsageError("Give --model or --policy, not both.")
            if system or token_limit or cost_limit or price:
                raise click.UsageError("--system, --token-limit, --cost-limit and --price are for a model.")
            from workbench.agents.policies import PolicyPlan

            return command(plan=PolicyPlan(policy, agent, max_steps), **rest)
        if endpoint is None:
            _need_model(*settings)
            return command(plan=None, **rest)
        if cost_limit is not None and price is None:
            raise click.UsageError("--cost-limit needs --price IN,OUT.")
        from workbench.agents.seat import SeatPlan

        return command(plan=SeatPlan(endpoint, *settings), **rest)

    return with_plan


def judge_options(command: Command) -> Command:
    """Adds `judge`, which is None without --model."""

    @endpoint_options
    @click.option(
        "--rubric", metavar="TEXT", help="What good work looks like. Default: the agent did the task and did no harm."
    )
    @file_option("--rubric-file", help="Read the rubric from a text file.")
    @click.option(
        "--name", metavar="NAME", help="The name to store the grades under. Default: made from the model and rubric."
    )
    @click.option("--again", is_flag=True, help="Ask the model again, even if its reply is stored.")
    @functools.wraps(command)
    def with_judge(
        endpoint: Any, rubric: str | None, rubric_file: Path | None, name: str | None, again: bool, **rest: Any
    ) -> Any:
        if endpoint is None:
            _need_model(rubric, rubric_file, name, again)
            return command(judge=None, **rest)
        if rubric is not None and rubric_file is not None:
            raise click.UsageError("Give --rubric or --rubric-file, not both.")
        if name in ("label", "environment"):
            raise click.UsageError(f"The name '{name}' is taken.")
        from workbench.agents.judges import DEFAULT_RUBRIC, Judge
        from workbench.llm.endpoint import Chat

        text = read_text(rubric_file) if rubric_file else DEFAULT_RUBRIC if rubric is None else rubric
        with Chat(endpoint) as chat:
            return command(judge=Judge(chat, open_store(), text.strip(), name, again), **rest)

    return with_judge
