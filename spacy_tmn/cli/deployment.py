"""The commands that put a model to use: predict and export."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
from rich.live import Live

from ..data.options import ReadOptions
from ..data.writers import OutputFormat
from ..display.terminal import console
from ..tasks.predict.run import BATCH_SIZE, predict
from .app import app, say, until_pipe_closes
from .options import GpuId, option, reads_table

_LOG_SECONDS = 10


@app.command("predict")
@reads_table
def predict_command(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A pipeline's folder or package.")],
    source: Annotated[
        str, typer.Argument(metavar="INPUT", help="A file, a folder of files, or - for stdin.")
    ],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="A .jsonl, .csv, .xlsx or .parquet file."
        ),
    ] = None,
    output_format: Annotated[
        OutputFormat | None, typer.Option(help="By default by the file's name, or else jsonl.")
    ] = None,
    n_process: Annotated[
        int | None, typer.Option(metavar="N", help="Processes.  [default: 1; on Ray, one a CPU]")
    ] = None,
    batch_size: Annotated[int, typer.Option(metavar="N", help="Rows at a time.")] = BATCH_SIZE,
    gpu_id: GpuId = -1,
    ray: Annotated[bool, typer.Option("--ray", help="Share out the files on Ray Data.")] = False,
    ray_address: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Ray cluster: auto, or HOST:PORT.")
    ] = None,
    *,
    options: ReadOptions,
) -> None:
    """Add labels, scores and the leading topic to each row of a file."""
    with until_pipe_closes():
        with _show_progress(rows_on_screen=output is None and sys.stdout.isatty()) as progress:
            n_rows = predict(
                model,
                source,
                output,
                output_format=output_format,
                n_process=n_process,
                batch_size=batch_size,
                gpu_id=gpu_id,
                ray=ray,
                ray_address=ray_address,
                options=options,
                log=say,
                progress=progress,
            )
        say(f"Wrote {n_rows:,} row(s) to {output or 'standard output'}")


@contextmanager
def _show_progress(*, rows_on_screen: bool) -> Iterator[Callable[[int], None]]:
    """Show the number of rows so far: live on a terminal, and every few seconds in a log."""
    screen = console(stderr=True)
    # No refresh thread, which could hold a lock at the moment when the workers are forked.
    live = Live(console=screen, auto_refresh=False, transient=True, redirect_stdout=False)
    start = said = time.monotonic()

    def show(n_rows: int) -> None:
        nonlocal said
        now = time.monotonic()
        message = f"{n_rows:,} rows in {now - start:.0f} s"
        if live.is_started:
            live.update(message, refresh=True)
        elif now - said >= _LOG_SECONDS:
            say(message)
            said = now

    if screen.is_terminal and not rows_on_screen:
        live.start()
    try:
        yield show
    finally:
        live.stop()


@app.command("export")
def export_command(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A saved pipeline.")],
    output_dir: Annotated[Path, typer.Argument(metavar="OUTDIR", help="Where the wheel goes.")],
    name: Annotated[str, option("--name", "NAME", "The package is called LANG_NAME.")],
    version: Annotated[str, option("--version", "X.Y.Z", "The wheel's version.")] = "0.1.0",
    native: Annotated[
        bool, typer.Option("--native", help="Add the compiled kernel, for this platform only.")
    ] = False,
) -> None:
    """Write a wheel that predicts without PyTorch and without spacy_tmn."""
    from ..tasks.export import export

    say(f"Wrote {export(model, output_dir, name=name, version=version, native=native)}")
