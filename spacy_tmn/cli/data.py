"""The commands that prepare a project and its data: init, fetch and convert."""

from pathlib import Path
from typing import Annotated

import typer

from ..data.options import ReadOptions
from ..data.public import fetch, list_names
from ..tasks.convert import DEV_SIZE, TEST_SIZE, convert
from ..tasks.project import init
from .app import app, say
from .options import (
    DataDir,
    Dev,
    FeatureColumns,
    IgnoreLabels,
    Lang,
    MultiLabel,
    ParentColumn,
    Seed,
    Unlabelled,
    reads_table,
)


@app.command("init")
def init_command(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="The project's folder.")] = Path(),
) -> None:
    """Write a spaCy project: project.yml, the configs and a sample."""
    init(folder, log=say)
    say(f"To train and evaluate on the sample: python -m spacy project run all {folder}")


@app.command("fetch")
def fetch_command(
    name: Annotated[str, typer.Argument(metavar="NAME", help=f"One of {list_names()}.")],
    data_dir: DataDir = None,
) -> None:
    """Download a public data set, and verify its checksums."""
    say(f"{name} is ready in {fetch(name, data_dir=data_dir, log=say)}")


@app.command("convert")
@reads_table
def convert_command(
    source: Annotated[
        str, typer.Argument(metavar="INPUT", help="A file, - for stdin, or a data set's name.")
    ],
    output_dir: Annotated[Path, typer.Argument(metavar="OUTDIR", help="Where the splits go.")],
    dev: Dev = None,
    unlabelled: Unlabelled = None,
    lang: Lang = None,
    multi_label: MultiLabel = None,
    dev_size: Annotated[float, typer.Option(help="Share of labelled rows for dev.")] = DEV_SIZE,
    test_size: Annotated[float, typer.Option(help="Share of labelled rows for test.")] = TEST_SIZE,
    seed: Seed = 0,
    ignore_labels: IgnoreLabels = False,
    parent_column: ParentColumn = None,
    feature_columns: FeatureColumns = None,
    data_dir: DataDir = None,
    *,
    options: ReadOptions,
) -> None:
    """Split a labelled file into train.spacy, dev.spacy and test.spacy."""
    convert(
        source,
        output_dir,
        dev=dev,
        unlabelled=unlabelled,
        lang=lang,
        multi_label=multi_label,
        options=options,
        dev_size=dev_size,
        test_size=test_size,
        seed=seed,
        ignore_labels=ignore_labels,
        parent_column=parent_column,
        feature_columns=feature_columns,
        data_dir=data_dir,
        log=say,
    )
    say(f"Wrote {output_dir}")
