"""spacy-tmn topics"""

from pathlib import Path
from typing import Annotated

import typer

from ..api.topics import describe_topics, name_topics
from ..data.options import ReadOptions
from ..display.terminal import console
from ..display.topics import topics_table
from ..errors import TMNError
from ..pipeline.saving import save_pipeline
from .app import app, say
from .options import reads_table


@app.command("topics")
@reads_table
def topics_command(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A saved pipeline.")],
    texts: Annotated[
        str | None, typer.Option(metavar="FILE", help="Describe the topics by these texts.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write .csv or .json.")
    ] = None,
    n_words: Annotated[int, typer.Option(metavar="N", min=1, help="Words a topic.")] = 10,
    n_texts: Annotated[int, typer.Option(metavar="N", min=0, help="Typical texts a topic.")] = 3,
    name: Annotated[
        list[str] | None, typer.Option(metavar="ID=NAME", help="Name a topic. Repeatable.")
    ] = None,
    save: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Save the named pipeline; may be MODEL.")
    ] = None,
    write_label_names: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the named topics for --label-names.")
    ] = None,
    *,
    options: ReadOptions,
) -> None:
    """Show, export or name the topics that a pipeline has learned."""
    if bool(name) != (save is not None) and not (name and write_label_names):
        raise TMNError("--name and --save go together, as in: --name 3=refunds --save MODEL")
    nlp = name_topics(model, dict(map(_parse_name, name or [])))
    topics = describe_topics(
        nlp,
        texts,
        output=output,
        label_names_output=write_label_names,
        n_words=n_words,
        n_texts=n_texts,
        options=options,
    )
    console().print(topics_table(topics))
    for path in filter(None, [output, write_label_names]):
        say(f"Wrote {path}")
    if save is not None:
        save_pipeline(nlp, save)
        say(f"Saved {save}")


def _parse_name(pair: str) -> tuple[int, str]:
    topic, equals, name = pair.partition("=")
    if not (equals and topic.strip().isdecimal()):
        raise TMNError(f"--name takes a topic's id and a name, such as 3=refunds, not '{pair}'.")
    return int(topic), name.strip()
