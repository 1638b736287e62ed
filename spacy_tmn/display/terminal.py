"""Printing users' text so that a terminal never takes it for markup or a command."""

import re
from collections.abc import Collection

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey, other than tab and newline."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def plain(text: str, style: str = "") -> Text:
    """Turn users' text into one printable line, for a table cell or a message."""
    return Text(printable(text).replace("\n", " ").replace("\t", " "), style=style)


def console(*, stderr: bool = False) -> Console:
    """Make a console that prints strings as they are, without markup, emoji codes or highlights."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def make_table(*headers: str, numbers: Collection[str] = ()) -> Table:
    """Make a table in the commands' common style, with the columns in `numbers` right-aligned."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for header in headers:
        if header in numbers:
            table.add_column(header, justify="right", no_wrap=True)
        else:
            table.add_column(header, overflow="fold")
    return table


def shorten(text: str, limit: int) -> str:
    """Cut a text to at most `limit` characters, even inside a word."""
    return text if len(text) <= limit else text[: limit - 1] + "…"
