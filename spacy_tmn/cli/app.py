"""The typer application, and how it reports errors and warnings."""

import io
import signal
import sys
import warnings
from typing import Any

import typer

from ..display.terminal import console, printable
from ..errors import TMNError, TMNWarning

app = typer.Typer(
    name="spacy-tmn",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.callback()
def describe() -> None:
    """Classify short texts with a Topic Memory Network, and see why."""


def say(message: str, *, style: str = "") -> None:
    """Print a message on stderr, which keeps stdout for results."""
    console(stderr=True).print(printable(message), style=style, soft_wrap=True)


def main() -> None:
    """Run a command. A user's mistake ends in one message and exit status 1."""
    show_other = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *args: Any, **kwargs: Any) -> None:
        if issubclass(category, TMNWarning):
            say(f"Warning: {message}", style="yellow")
        else:
            show_other(message, category, *args, **kwargs)

    warnings.showwarning = show
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(
            errors="backslashreplace"
        )  # As stderr does, for what it cannot encode.
    # Unwind on SIGTERM as on Ctrl-C, so that unfinished outputs are removed.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        app(prog_name="spacy-tmn")
    except (TMNError, OSError) as error:
        say(f"Error: {error}", style="red")
        sys.exit(1)
