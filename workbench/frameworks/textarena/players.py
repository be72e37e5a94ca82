"""How many play. A game does not declare it: its reset refuses the wrong numbers."""

from __future__ import annotations

import inspect
import os
import signal
from collections.abc import Iterable
from typing import Any

from workbench.frameworks.shared.text_turns import parameters_of
from workbench.frameworks.textarena.making import PLAYERS
from workbench.model.errors import InputError

_FIXED_BY_STATE = {"SinglePlayerState": 1, "TwoPlayerState": 2}
# One comes last, since games for several often set no lower limit.
_COUNTS = (*range(2, 21), 1)
_MOST = 250
_NONE = 0


def count_players(env: Any, game: Any, asked: object) -> int:
    if asked is not None and (type(asked) is not int or not 1 <= asked <= _MOST):
        raise InputError(f"{PLAYERS} must be a whole number from 1 to {_MOST}, not {asked!r:.40}.")
    reset = inspect.unwrap(type(game).reset)
    names = getattr(getattr(reset, "__code__", None), "co_names", ())
    states = [name for name in names if name.endswith("State")]
    if len(states) == 1 and states[0] in _FIXED_BY_STATE:
        found = _FIXED_BY_STATE[states[0]]
    else:
        default = getattr(parameters_of(reset).get(PLAYERS), "default", None)
        hints = (asked, vars(game).get(PLAYERS), default)
        counts = [*(hint for hint in hints if type(hint) is int and 1 <= hint <= _MOST), *_COUNTS]
        found = _first_accepted(env, game, dict.fromkeys(counts)) or counts[0]
    if asked is not None and asked != found:
        raise InputError(f"{type(game).__name__} refuses {PLAYERS}={asked}.", f"It takes {PLAYERS}={found}.")
    return found


def _first_accepted(env: Any, game: Any, counts: Iterable[int]) -> int:
    """Tried in a fork, because a reset here would leave the instance no longer pristine."""
    if (child := os.fork()) == 0:
        found = _NONE
        try:
            quiet = os.open(os.devnull, os.O_WRONLY)
            os.dup2(quiet, 1)
            os.dup2(quiet, 2)
            os.environ["PYTHONBREAKPOINT"] = "0"
            found = _try_each(env, game, counts)
        finally:
            os._exit(found)
    try:
        return max(_NONE, os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    except BaseException:
        os.kill(child, signal.SIGKILL)
        raise


def _try_each(env: Any, game: Any, counts: Iterable[int]) -> int:
    """Failing that, the first that fails in some other way than a refusal: the real reset then shows the fault."""
    faulty = _NONE
    for count in counts:
        try:
            env.reset(num_players=count, seed=0)
        except (AssertionError, ValueError):
            continue
        except Exception:
            faulty = faulty or count
        else:
            return int(getattr(getattr(game, "state", None), PLAYERS, count))
    return faulty
