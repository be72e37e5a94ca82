"""Ends the episode and makes its return the one row, which AgentEnv's weighted average clamps to 0..1."""

from typing import Any

from agentenv_protocol import client  # type: ignore[import-not-found]

GRADE = "urn:workbench:grade/v1"
TIMEOUT = 600


async def verify(mcp_url: str, run: Any) -> list[dict[str, Any]]:
    address = mcp_url.rstrip("/").removesuffix("/mcp")
    top = await client.get_card(address)
    cards = (top, *(top.get("children_environments") or ()))
    card = next((card for card in cards if client.find_extension(card, GRADE)), None)
    if card is None:
        raise RuntimeError(f"No environment at {address} offers {GRADE}.")
    reply = run.turns[-1].reply if run.turns else None
    grade = await client.invoke_extension(address, card, GRADE, {"answer": reply.text if reply else ""}, TIMEOUT)
    row = {"id": "return", "score": grade["return"], "description": f"The episode's return: {grade['return']:g}"}
    return [row if grade["passed"] is None else {**row, "result": grade["passed"]}]
