"""A few lines above the panes that stay until something replaces them."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from textual.content import Content
from textual.widgets import Static

from workbench.model.description import Source
from workbench.ui import display

_TONES = ("good", "warn", "bad", "plain")
_LETTER_KEY = re.compile(r"`[^`\s]`")


@dataclass(frozen=True)
class Notice:
    tone: str
    headline: Content
    lines: tuple[Content, ...] = ()
    advice: str = ""
    """The next step, with keys between backticks."""
    detail: str = ""
    """A traceback or log, shown on request."""
    source: Source | None = None
    footnote: Content | None = None


class Banner(Static):
    DEFAULT_CSS = """
    Banner {
        display: none; height: auto; max-height: 40%; padding: 0 1;
        &.good { display: block; background: $success 12%; border-left: outer $success; }
        &.warn { display: block; background: $warning 12%; border-left: outer $warning; }
        &.bad { display: block; background: $error 12%; border-left: outer $error; }
        &.plain { display: block; background: $primary 12%; border-left: outer $primary; }
    }
    """

    notice: Notice | None = None
    _typing = False

    def set_typing(self, typing: bool) -> None:
        """In the action line a letter is text, so the advice then says to leave it first."""
        if typing != self._typing:
            self._typing = typing
            self.show(self.notice)

    def show(self, notice: Notice | None) -> None:
        if notice is None and self.notice is None:
            return
        self.notice = notice
        for tone in _TONES:
            self.set_class(notice is not None and notice.tone == tone, tone)
        if notice is None:
            return
        most = 2 if self.app.size.height < 32 else 4
        hidden = len(notice.lines) - most
        more = f"`D` shows {hidden:,} more." if hidden > 0 else "`D` shows the detail." if notice.detail else ""
        words = f"{notice.advice} {more}".strip()
        advice = display.hint(_LETTER_KEY.sub(r"`esc` then \g<0>", words, count=1) if self._typing else words)
        lines = [notice.headline.truncate(2 * self.app.size.width, ellipsis=True), *notice.lines[:most]]
        if notice.footnote:
            lines.append(notice.footnote)
        if advice and lines[-1].cell_length + advice.cell_length + 5 <= self.app.size.width:
            lines[-1], advice = Content.assemble(lines[-1], "  ", advice), Content()
        self.update(display.joined(*lines, advice, separator="\n"))

    def annotate(self, notice: Notice, footnote: Content | None) -> None:
        """Set the notice's footnote, if it is still the one that is shown."""
        if self.notice is not None and self.notice.headline is notice.headline:
            self.show(replace(notice, footnote=footnote))
