"""spacy-tmn distill"""

from pathlib import Path
from typing import Annotated

import typer

from ..api.distill import distill
from ..data.options import ReadOptions
from .app import app, say
from .options import Dev, MultiLabel, Unlabelled, reads_table
from .run_options import Config, Embeddings, GpuId, Overrides, RunSeed, Steps, parse_overrides


@app.command("distill")
@reads_table
def distill_command(
    teacher: Annotated[str, typer.Argument(metavar="TEACHER", help="Any spaCy text classifier.")],
    source: Annotated[
        str, typer.Argument(metavar="INPUT", help="A labelled file, or a converted folder.")
    ],
    output_dir: Annotated[Path, typer.Argument(metavar="OUTDIR", help="Where model-best goes.")],
    dev: Dev = None,
    unlabelled: Unlabelled = None,
    augment: Annotated[
        int, typer.Option(metavar="N", min=0, help="Made-up texts for each real one.")
    ] = 4,
    embeddings: Embeddings = None,
    multi_label: MultiLabel = None,
    config: Config = "default",
    steps: Steps = None,
    overrides: Overrides = None,
    seed: RunSeed = None,
    gpu_id: GpuId = -1,
    *,
    options: ReadOptions,
) -> None:
    """Train a fast pipeline to imitate a slow one."""
    model = distill(
        teacher,
        source,
        output_dir,
        dev=dev,
        unlabelled=unlabelled,
        augment=augment,
        embeddings=embeddings,
        multi_label=multi_label,
        config=config,
        steps=steps,
        overrides=parse_overrides(overrides),
        seed=seed,
        gpu_id=gpu_id,
        options=options,
        log=say,
    )
    say(f"Saved {model}")
