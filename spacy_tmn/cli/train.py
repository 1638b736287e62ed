"""spacy-tmn train"""

from pathlib import Path
from typing import Annotated

import typer

from ..api.train import train
from ..data.options import ReadOptions
from .app import app, say
from .options import Dev, Lang, MultiLabel, Unlabelled, reads_table
from .run_options import Config, Embeddings, GpuId, Overrides, RunSeed, Steps, parse_overrides


@app.command("train")
@reads_table
def train_command(
    source: Annotated[
        str, typer.Argument(metavar="INPUT", help="A labelled file, or a converted folder.")
    ],
    output_dir: Annotated[Path, typer.Argument(metavar="OUTDIR", help="Where model-best goes.")],
    dev: Dev = None,
    unlabelled: Unlabelled = None,
    lang: Lang = None,
    embeddings: Embeddings = None,
    multi_label: MultiLabel = None,
    config: Config = "default",
    init_from: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Go on from this saved pipeline.")
    ] = None,
    phrases: Annotated[
        bool, typer.Option("--phrases", help="Let pairs of words be topic words.")
    ] = False,
    class_weights: Annotated[
        bool, typer.Option("--class-weights", help="Give rare labels more weight.")
    ] = False,
    precision: Annotated[
        float | None, typer.Option(metavar="P", help="Abstain to reach this precision, as 0.95.")
    ] = None,
    steps: Steps = None,
    overrides: Overrides = None,
    seed: RunSeed = None,
    gpu_id: GpuId = -1,
    *,
    options: ReadOptions,
) -> None:
    """Train and calibrate a pipeline on a file, in one step."""
    model = train(
        source,
        output_dir,
        dev=dev,
        unlabelled=unlabelled,
        lang=lang,
        embeddings=embeddings,
        multi_label=multi_label,
        config=config,
        init_from=init_from,
        phrases=phrases,
        class_weights=class_weights,
        precision=precision,
        steps=steps,
        overrides=parse_overrides(overrides),
        seed=seed,
        gpu_id=gpu_id,
        options=options,
        log=say,
    )
    say(f"Saved {model}")
