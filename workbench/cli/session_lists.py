"""The commands that list sessions, or sum them up."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from workbench.cli.options import json_option, open_store
from workbench.cli.output import indented, note, print_json, say, table
from workbench.model.text import clip
from workbench.model.values import show_mean, show_number
from workbench.store.keys import KEY_NAMES

if TYPE_CHECKING:
    from workbench.model.session import Session
    from workbench.store.queries import Group, Listed, Selection

_DEFAULT_LIMIT = 50
_LONGEST_KEY = 70
_COLUMNS_SHOWN = ("reward", "steps")

_target_option = click.option("--target", metavar="TARGET", help="Only sessions stored with this target.")
_where_option = click.option(
    "--where",
    multiple=True,
    metavar="FILTER",
    help=f'Only sessions that fit, such as "reward > 1 and calls.search = 0". Keys: {KEY_NAMES}.',
)
_sort_option = click.option("--sort", default="", metavar="[-]KEY", help="Lowest first, or with a minus highest first.")
_limit_option = click.option(
    "--limit", type=click.IntRange(min=1), metavar="N", help="At most this many. Default: 50, or all with --json."
)


def _selection(where: tuple[str, ...], search: str = "", target: str | None = None) -> Selection:
    from workbench.store.queries import Selection

    return Selection(" and ".join(f"({each})" if where[1:] else each for each in where), search, target)


@click.command("list")
@_target_option
@_where_option
@_sort_option
@_limit_option
@json_option
def list_sessions(target: str | None, where: tuple[str, ...], sort: str, limit: int | None, as_json: bool) -> None:
    """List sessions, newest first."""
    _print_sessions(_selection(where, target=target), sort, limit, as_json)


@click.command("search", context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@click.argument("words", nargs=-1, required=True)
@_where_option
@_sort_option
@_limit_option
@json_option
def search(words: tuple[str, ...], where: tuple[str, ...], sort: str, limit: int | None, as_json: bool) -> None:
    """Find sessions whose actions, observations, errors, note or tags hold all the words.

    -WORD leaves out those that hold the word. Conditions, as for --where, may stand among the words.
    """
    if option := next((each for each in words if each.startswith("--")), None):
        raise click.NoSuchOption(option)
    _print_sessions(_selection(where, " ".join(words)), sort, limit, as_json)


def _print_sessions(selection: Selection, sort: str, limit: int | None, as_json: bool) -> None:
    from workbench.store.queries import Selection, page
    from workbench.targets.workspace import Workspace
    from workbench.tasks.today import rewards_today

    limit = limit or (None if as_json else _DEFAULT_LIMIT)
    found = page(open_store(), selection, sort, limit)
    regraded = rewards_today(Workspace.find())
    today = {each.session.id: regraded[each.session.id] for each in found if each.session.id in regraded}
    if as_json:
        print_json({"sessions": [_row(each, today.get(each.session.id)) for each in found]})
        return
    if not found:
        from workbench.store.filters import is_filter

        is_all = selection == Selection()
        say("No sessions yet. Record one: workbench play support-desk" if is_all else "No session matches.")
        if "=" in selection.search and not is_filter(selection.search):
            say("That was sought as words. To compare a value, put spaces around the = sign.", dim=True)
        return
    sessions, key = [each.session for each in found], sort.lstrip("+-")
    columns: dict[str, list[str]] = {
        "session": [each.id for each in sessions],
        "UTC": [each.created_at[:16].replace("T", " ") for each in sessions],
        "target": [each.target for each in sessions],
        "run": [each.run or "" for each in sessions],
        "train_step": [_shown(each.train_step, "") for each in sessions],
        "scenario": [each.scenario or "" for each in sessions],
        "outcome": [each.outcome for each in sessions],
        "return": [show_number(each.reward) for each in sessions],
        "today": [str(today.get(each.id, "")) for each in sessions],
        key: [_shown(each.sorted_by) if key and key not in _COLUMNS_SHOWN else "" for each in found],
    }
    columns = {name: cells for name, cells in columns.items() if any(cells)}
    columns |= {"steps": [str(each.step_count) for each in sessions], "note": list(map(_remarks, sessions))}
    table(list(columns), zip(*columns.values(), strict=True))
    if len(found) == limit:
        note("There may be more: raise --limit.")


def _row(listed: Listed, today: object) -> dict[str, Any]:
    heading = listed.session.to_json()
    first = {"session": heading.pop("id"), "steps": heading.pop("step_count")}
    return {**first, **heading, "terms": listed.terms, "today": today and vars(today)}


def _remarks(session: Session) -> str:
    """Reloads and reset checks store sessions too, which would pass for the user's own."""
    origin = "" if session.origin in ("play", "run") else f"({session.origin})"
    return " ".join([session.note[:60], *(f"#{tag}" for tag in session.tags), origin]).strip()


def _shown(value: object, missing: str = "—") -> str:
    if value is None:
        return missing
    return show_number(value) if isinstance(value, float) else clip(str(value), _LONGEST_KEY) or "(empty)"


@click.command("stats")
@click.option("--by", default="", metavar="KEY", help="One row for each value of this key, such as train_step or path.")
@_target_option
@_where_option
@json_option
def stats(by: str, target: str | None, where: tuple[str, ...], as_json: bool) -> None:
    """Average the sessions' rewards and terms, and point out rollouts that may cheat."""
    from dataclasses import asdict

    from workbench.runs.overview import overview
    from workbench.store.queries import groups

    store, selection = open_store(), _selection(where, target=target)
    found, whole = groups(store, selection, by), overview(store, selection)
    if as_json:
        rest = {"spread": list(map(vars, whole.spread)), "ties": {"groups": whole.groups, "tied": whole.tied}}
        coverage = {"graded": whole.graded, "read": whole.read}
        print_json({"groups": list(map(vars, found)), "notes": list(map(asdict, whole.notes)), **rest, **coverage})
        return
    if not found:
        say("No session matches.")
        return
    _print_groups(found, by)
    say(f"\n{whole.ties} {whole.extent}")
    for each in whole.notes:
        say()
        say(f"{each.kind} · {each.run}", each.strength)
        indented(each.summary)
        look = f"compare {each.example} {each.ordinary}" if each.ordinary else f"show {each.example}"
        indented(f"workbench sessions {look}", dim=True)


def _print_groups(found: list[Group], by: str) -> None:
    terms = list(dict.fromkeys(name for group in found for name in group.terms))
    rows = (
        (
            _shown(group.key) if by else "all",
            f"{group.count:,}",
            f"{group.graded:,}",
            show_mean(group.reward),
            *map(show_number, (group.lowest, group.highest)),
            *(show_mean(group.terms.get(name)) for name in terms),
        )
        for group in found
    )
    table((by, "sessions", "graded", "reward", "lowest", "highest", *(f"terms.{name}" for name in terms)), rows)
