"""Rendering a Gymnasium or PettingZoo environment without changing its episode."""

from __future__ import annotations

import base64
import random
import sys
import zlib
from typing import Any

import numpy

from workbench.frameworks.shared.undo import undoing
from workbench.model.step import Picture

_WIDEST, _TALLEST = 240, 160


class Painter:
    """Calls render() on a stand-in that has the environment's attributes, so what it assigns is its own."""

    def __init__(self, env: Any) -> None:
        self._env = env
        modes = (getattr(env, "metadata", None) or {}).get("render_modes") or ()
        wanted = (getattr(env, "render_mode", None), "ansi", "rgb_array")
        self._mode = next((mode for mode in wanted if _offered(mode, modes)), None)
        self._own: dict[str, Any] = {}
        """What render() set up, such as its window and images."""

    def paint(self) -> tuple[str | None, Picture | None]:
        if self._mode is None:
            return None, None
        try:
            shared_generators = vars(random)["_inst"], vars(numpy.random.mtrand)["_rand"]
            with undoing(self._env, vars(self._env), *shared_generators):
                frame = self._render()
            return (frame, None) if self._mode == "ansi" else (None, _picture(frame))
        except Exception as error:
            print(f"Rendering is off: {self._mode} failed with {type(error).__name__}: {error}", file=sys.stderr)
            self._mode = None
            return None, None

    def _render(self) -> Any:
        live = vars(self._env)
        stand_in = object.__new__(type(self._env))
        vars(stand_in).update(live)
        vars(stand_in).update({name: value for name, value in self._own.items() if live.get(name) is None})
        vars(stand_in)["render_mode"] = self._mode
        frame = stand_in.render()
        self._own = {name: value for name, value in vars(stand_in).items() if live.get(name) is None}
        return str(frame.getvalue() if hasattr(frame, "getvalue") else frame) if self._mode == "ansi" else frame


def _offered(mode: str | None, modes: Any) -> bool:
    return mode in ("ansi", "rgb_array") and mode in modes


def _picture(frame: Any) -> Picture:
    """The frame, averaged down to what a terminal can show."""
    pixels = numpy.asarray(frame)
    pixels = numpy.repeat(pixels[..., None], 3, axis=2) if pixels.ndim == 2 else pixels[..., :3]
    scale = min(max(-(-pixels.shape[1] // _WIDEST), -(-pixels.shape[0] // _TALLEST)), *pixels.shape[:2])
    height, width = pixels.shape[0] // scale, pixels.shape[1] // scale
    total = numpy.zeros((height, width, 3), numpy.uint32)
    for row in range(scale):
        for column in range(scale):
            total += pixels[row::scale, column::scale][:height, :width].astype(numpy.uint32)
    data = (total // scale**2).astype(numpy.uint8).tobytes()
    return Picture(width, height, base64.b64encode(zlib.compress(data)).decode("ascii"))
