"""The commands that fit a model: train, distill and calibrate."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ..data.options import ReadOptions
from ..tasks.distill import NOT_DISTILLED, distill
from .app import app, say
from .options import LabelPrecision, Recall, parse_shares, reads_table, trains


@app.command("train")
@reads_table
@trains()
def train_command(
    source: Annotated[
        str, typer.Argument(metavar="INPUT", help="A file of texts, or a converted folder.")
    ],
    output_dir: Annotated[Path, typer.Argument(metavar="OUTDIR", help="Where model-best goes.")],
    *,
    settings: dict[str, Any],
    options: ReadOptions,
) -> None:
    """Train a pipeline on a file with many labels, few or none."""
    from ..tasks.train import train

    model = train(source, output_dir, options=options, log=say, **settings)
    say(f"Saved {model}")


@app.command("distill")
@reads_table
@trains(without=NOT_DISTILLED)
def distill_command(
    teacher: Annotated[str, typer.Argument(metavar="TEACHER", help="Any spaCy text classifier.")],
    source: Annotated[
        str, typer.Argument(metavar="INPUT", help="A labelled file, or a converted folder.")
    ],
    output_dir: Annotated[Path, typer.Argument(metavar="OUTDIR", help="Where model-best goes.")],
    augment: Annotated[
        int, typer.Option(metavar="N", min=0, help="Augmented texts for each real one.")
    ] = 4,
    *,
    settings: dict[str, Any],
    options: ReadOptions,
) -> None:
    """Train a fast pipeline to imitate a slow one."""
    model = distill(
        teacher, source, output_dir, augment=augment, options=options, log=say, **settings
    )
    say(f"Saved {model}")


@app.command("calibrate")
@reads_table
def calibrate_command(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A saved pipeline.")],
    dev: Annotated[str, typer.Argument(metavar="DEV", help="Labelled texts not trained on.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="Where to save; may be MODEL.")
    ],
    precision: Annotated[
        float | None, typer.Option(metavar="P", help="Abstain to reach this precision, as 0.95.")
    ] = None,
    recall: Recall = None,
    label_precision: LabelPrecision = None,
    *,
    options: ReadOptions,
) -> None:
    """Fit a pipeline's confidence, and when it abstains."""
    from ..tasks.calibrate import calibrate

    calibrate(
        model,
        dev,
        output,
        precision=precision,
        recall=parse_shares(recall, "--recall"),
        label_precision=parse_shares(label_precision, "--label-precision"),
        options=options,
        log=say,
    )
    say(f"Saved {output}")
