"""The commands that show what a model does: evaluate, topics, explain and report."""

import json
from pathlib import Path
from typing import Annotated

import typer

from ..data.options import ReadOptions
from ..display.terminal import console
from ..errors import TMNError
from ..pipeline.loading import save_pipeline
from ..tasks.classify import explain
from .app import app, say
from .options import (
    FINDING_STATUS,
    DropLabels,
    Rename,
    parse_pairs,
    parse_renames,
    reads_optional_labels,
    reads_table,
)


@app.command("evaluate")
@reads_table
def evaluate_command(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A saved pipeline.")],
    file: Annotated[str, typer.Argument(metavar="FILE", help="Labelled texts, or - for stdin.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write scores as JSON.")
    ] = None,
    reference: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Show topic coherence, on these texts.")
    ] = None,
    against: Annotated[
        str | None, typer.Option(metavar="MODEL", help="A second pipeline to compare with.")
    ] = None,
    rename: Rename = None,
    drop_labels: DropLabels = None,
    fail_if_worse: Annotated[
        bool,
        typer.Option("--fail-if-worse", help="Exit with status 3 if that one is clearly better."),
    ] = False,
    by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Score each value of this column too.")
    ] = None,
    *,
    options: ReadOptions,
) -> None:
    """Score a pipeline's labels, confidence and topics."""
    from ..display.metrics import comparison_table, metrics_tables
    from ..tasks.evaluate import evaluate

    if fail_if_worse and against is None:
        raise TMNError("--fail-if-worse needs a model to compare with. Name it with --against.")
    metrics = evaluate(
        model,
        file,
        output=output,
        reference=reference,
        against=against,
        rename=parse_renames(rename),
        drop_labels=drop_labels,
        by=by,
        options=options,
    )
    console().print(metrics_tables(metrics, with_topics=reference is not None))
    if against is not None:
        console().print("", comparison_table(metrics["against"], model, against), sep="\n")
    if output is not None:
        say(f"Wrote {output}")
    if fail_if_worse and metrics["against"]["is_worse"]:
        raise typer.Exit(FINDING_STATUS)


@app.command("topics")
@reads_optional_labels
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
    from ..display.topics import topics_table
    from ..tasks.topics import describe_topics, name_topics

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


@app.command("explain")
def explain_command(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A saved pipeline.")],
    text: Annotated[str, typer.Argument(metavar="TEXT", help="The text, in quotes.")],
    label: Annotated[
        str | None, typer.Option(metavar="NAME", help="The label to explain, by default the best.")
    ] = None,
    feature: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="Its value in a feature column. Repeatable."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print all of it as JSON.")] = False,
) -> None:
    """Show which words and topics give a text its label."""
    explanation = explain(
        model, text, label, features=parse_pairs(feature, "--feature", "channel=phone")
    )
    if as_json:
        typer.echo(json.dumps(explanation.to_dict()))
    else:
        console().print(explanation)


@app.command("report")
@reads_optional_labels
def report_command(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A saved pipeline.")],
    file: Annotated[str, typer.Argument(metavar="FILE", help="Texts, labelled or not.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The HTML file to write.")
    ] = Path("report.html"),
    reference: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Measure topic coherence on these texts.")
    ] = None,
    explain: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="Explain this text too. Repeatable.")
    ] = None,
    title: Annotated[str | None, typer.Option(metavar="TEXT", help="The page's heading.")] = None,
    *,
    options: ReadOptions,
) -> None:
    """Write scores, errors, topics and explanations as one HTML file."""
    from ..tasks.report.page import write_report

    write_report(
        model, file, output, reference=reference, texts=explain or (), title=title, options=options
    )
    say(f"Wrote {output}")
