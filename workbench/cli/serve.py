from __future__ import annotations

import os
from typing import TYPE_CHECKING

import click

from workbench.cli.options import count_option, open_target, seconds_option, start_options, target_options
from workbench.cli.output import note
from workbench.model.values import show_number

if TYPE_CHECKING:
    from workbench.model.session import Recording
    from workbench.model.target import Options

_PORTS = {"openenv": 8000, "agentenv": 18765}


@click.command("serve")
@click.argument("target")
@click.option(
    "--as", "protocol", required=True, type=click.Choice(["mcp", "openenv", "agentenv"]), help="The protocol to speak."
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    help="The port, or 0 for any free port. Default: stdio for mcp, 8000 for openenv, 18765 for agentenv.",
)
@click.option(
    "--host",
    default="127.0.0.1",
    metavar="ADDRESS",
    help="The address to listen on. Default: 127.0.0.1. Any but loopback needs a token.",
)
@click.option(
    "--token-variable", metavar="NAME", help="The variable that holds the bearer token that every request must carry."
)
@click.option(
    "--allow-host", multiple=True, metavar="NAME", help="Another host name that clients may use for this server."
)
@click.option(
    "--state-token-variable",
    metavar="NAME",
    help="The variable that holds a second token, which gives access to hidden state.",
)
@click.option("--open-state", is_flag=True, help="Show hidden state to every client.")
@count_option("--max-episodes", default=64, help="The most episodes that may be open at once. Default: 64.")
@seconds_option("--idle", default=1800, help="Close an episode left idle this long. Default: 1800.")
@click.option(
    "--max-request",
    type=click.IntRange(min=1),
    default=4 << 20,
    metavar="BYTES",
    help="The largest request to accept. Default: 4 MiB.",
)
@start_options
@target_options
def command(
    target: str,
    protocol: str,
    port: int | None,
    host: str,
    token_variable: str | None,
    allow_host: tuple[str, ...],
    state_token_variable: str | None,
    open_state: bool,
    max_episodes: int,
    idle: float,
    max_request: int,
    scenario: str | None,
    seed: int,
    options: Options,
) -> None:
    """Serve an environment to an agent or a trainer, and record each episode."""
    from workbench.serve.client_pool import ClientPool, Limits
    from workbench.serve.guard import Access, token_in
    from workbench.serve.run import serve

    tokens = token_in(token_variable, "--token-variable"), token_in(state_token_variable, "--state-token-variable")
    access = Access(host, *tokens, open_state, allow_host)
    for variable in filter(None, (token_variable, state_token_variable)):
        os.environ.pop(variable, None)  # The environment's tools could read it.
    opened = open_target(target, options)
    client_pool = ClientPool(opened, scenario, seed, Limits(max_episodes, idle, max_request), _announce, note)
    serve(client_pool, protocol, access, _PORTS.get(protocol) if port is None else port)


def _announce(recording: Recording) -> None:
    session = recording.session
    if recording.ended:
        note(f"{session.id} {session.outcome}, return {show_number(session.reward)}")
    else:
        note(f"{session.id} began. Follow it: workbench play --session {session.id}")
