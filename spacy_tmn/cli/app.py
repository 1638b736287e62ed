"""The typer application, and how it reports errors and warnings."""

import errno
import gc
import io
import os
import signal
import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import typer
from typer.core import TyperCommand

from ..display.terminal import console, printable
from ..errors import TMNError, TMNWarning

_CLOSED_PIPE = {errno.EPIPE, errno.EINVAL} if sys.platform == "win32" else {errno.EPIPE}
_OBJECTS_A_COLLECTION = 50_000
"""At Python's own threshold, a command spends much of its time in the garbage collector."""


class _Command(TyperCommand):
    """A command whose help has groups of flags, and which takes each flag only once."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """List the flags under their `rich_help_panel`, which Typer does only in Rich's boxes."""
        groups: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for param in self.get_params(ctx):
            default = "Arguments" if param.param_type_name == "argument" else "Options"
            if record := param.get_help_record(ctx):
                title = getattr(param, "rich_help_panel", None) or default
                groups.setdefault(title, []).append(record)
        for title, records in groups.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Refuse a repeated flag, of which Click would keep only the last value."""
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for flag, n_times in Counter(given).items():
            if n_times > 1 and not flag.multiple:
                names = " or ".join([*flag.opts, *flag.secondary_opts])
                ctx.fail(f"{names} is given {n_times} times, and takes one value. Give it once.")
        return super().parse_args(ctx, args)


class _App(typer.Typer):
    def command(self, *args: Any, **keywords: Any) -> Any:
        return super().command(*args, cls=_Command, **keywords)


app = _App(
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


@contextmanager
def until_pipe_closes() -> Iterator[None]:
    """End the block quietly if the reader of standard output stops, as `| head` does."""
    try:
        yield
    except OSError as error:
        if error.errno not in _CLOSED_PIPE or error.filename:
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes at exit.


def main() -> None:
    """Run a command. A user's mistake ends in one message and exit status 1."""
    gc.freeze()  # What has been imported stays, and need not be searched again.
    gc.set_threshold(_OBJECTS_A_COLLECTION)
    show_other = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *args: Any, **kwargs: Any) -> None:
        if issubclass(category, TMNWarning):
            say(f"Warning: {message}", style="yellow")
        else:
            show_other(message, category, *args, **kwargs)

    warnings.showwarning = show
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # As stderr does.
    # Unwind on SIGTERM as on Ctrl-C, so that unfinished outputs are removed.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        with until_pipe_closes():
            app(prog_name="spacy-tmn")
    except (TMNError, OSError) as error:
        say(f"Error: {error}", style="red")
        sys.exit(1)
