"""Read a user's data or a public data set into splits, and save them as a corpus for spaCy."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy

from ..data.atomic import check_output
from ..data.columns import find_columns
from ..data.corpus import DESCRIPTION, ENTRIES, Corpus, Splits
from ..data.languages import blank_pipeline, choose_language
from ..data.objects import Data, takes_objects
from ..data.options import DEFAULT_OPTIONS, ReadOptions
from ..data.public import PUBLIC_SETS, SAMPLE, fetch, list_names
from ..data.rows import (
    Part,
    RowReader,
    check_labels,
    decide_multi_label,
    warn_of_odd_labels,
    warn_of_untrained_labels,
)
from ..data.splits import (
    DEV,
    TEST,
    TRAIN,
    limit_groups,
    paper_split,
    shuffled,
    stratified_split,
    title_hash,
)
from ..data.store import UNLABELLED, Indices, RowStore, StoredRows, Summary
from ..data.table import Record, is_corpus, open_table
from ..display.progress import silent
from ..errors import TMNError, abridge, warn

DEV_SIZE = 0.16
TEST_SIZE = 0.2
_RANDOM_DEV_SIZE = 0.25


@takes_objects("source", "dev", "unlabelled")
def convert(
    source: Data,
    output_dir: str | Path,
    *,
    dev: Data = None,
    unlabelled: Data = None,
    lang: str | None = None,
    multi_label: bool | None = None,
    options: ReadOptions = DEFAULT_OPTIONS,
    dev_size: float = DEV_SIZE,
    test_size: float = TEST_SIZE,
    seed: int = 0,
    min_labels: int = 2,
    ignore_labels: bool = False,
    parent_column: str | None = None,
    feature_columns: Sequence[str] | None = None,
    data_dir: str | Path | None = None,
    log: Callable[[str], None] | None = None,
) -> Corpus:
    """Write train.spacy, dev.spacy, test.spacy and corpus.json, and touch nothing else.

    `read_splits` explains the other arguments.
    """
    _check_output_dir(Path(output_dir), source, dev, unlabelled)
    splits = read_splits(
        source,
        dev=dev,
        unlabelled=unlabelled,
        lang=lang,
        multi_label=multi_label,
        options=options,
        dev_size=dev_size,
        test_size=test_size,
        seed=seed,
        min_labels=min_labels,
        ignore_labels=ignore_labels,
        parent_column=parent_column,
        feature_columns=feature_columns,
        data_dir=data_dir,
        log=log,
    )
    return splits.save(Path(output_dir))


@takes_objects("source", "dev", "unlabelled")
def read_splits(
    source: Data,
    *,
    dev: Data = None,
    unlabelled: Data = None,
    lang: str | None = None,
    multi_label: bool | None = None,
    options: ReadOptions = DEFAULT_OPTIONS,
    dev_size: float = DEV_SIZE,
    test_size: float = TEST_SIZE,
    seed: int = 0,
    min_labels: int = 2,
    ignore_labels: bool = False,
    parent_column: str | None = None,
    feature_columns: Sequence[str] | None = None,
    data_dir: str | Path | None = None,
    log: Callable[[str], None] | None = None,
) -> Splits:
    """Read training data in any form, and split it into train, dev and test. Nothing is written.

    Args:
        source: A file, a folder of files, Python objects, or "-" for standard input. Or a
            public data set's name or a folder from `convert`, which keep their own splits.
        dev: A file to use as dev, in place of a share of `source`.
        unlabelled: A file of further training texts. Any labels in it are ignored.
        lang: A spaCy language code. By default "en", or that of a script without spaces.
        multi_label: By default, whether any row has several labels.
        min_labels: The fewest labels to accept. A model that goes on training needs only one.
            With 0, a file may also have none at all.
        ignore_labels: Read every row of `source` as unlabelled.
        parent_column: The column with each label's parent.
        feature_columns: Columns of categories that are evidence for the label.
        data_dir: Where downloads are kept.
        log: Called with the account of what was read.
    """
    say = log or silent
    ignore_labels = ignore_labels or options.ignore_labels
    options = replace(options, parent_column=parent_column or options.parent_column)
    options = replace(options, feature_columns=tuple(feature_columns or options.feature_columns))
    if is_corpus(source):
        corpus = Corpus.open(source)
        if (
            dev
            or unlabelled
            or (ignore_labels and corpus.labels)
            or (options.parent_column and not corpus.parents)
            or not all(find_columns(c, corpus.feature_columns) for c in options.feature_columns)
            or lang not in (None, corpus.lang)
            or multi_label not in (None, corpus.multi_label)
        ):
            raise TMNError(
                f"{source} is already converted (language {corpus.lang}, multi-label: "
                f"{corpus.multi_label}). Give --dev, --unlabelled, --lang, --multi-label, "
                "--parent-column and --feature-column to `spacy-tmn convert`, or give the "
                "original file."
            )
        return corpus.load()

    dev_size = dev_size if dev is None else 0.0
    _check_request([source, dev, unlabelled], dev_size, test_size)
    name = _data_set_name(source)
    public = PUBLIC_SETS.get(name or "")
    if public and ignore_labels:
        raise TMNError("--ignore-labels is for files. Convert the set, and give its train.spacy.")
    lang = lang or (public.lang if public else None)
    if lang:
        lang = str(blank_pipeline(lang).lang)  # A mistake in it shows before the file is read.
    path = fetch(name, data_dir=data_dir, log=log) if name else source

    reader = RowReader(several_hashtags=bool(multi_label))
    store = reader.store
    if public:
        examples = enumerate(public.read(Path(path)), 1)
        entries = ((Record(text, {}, n), labels) for n, (text, labels) in examples)
        main = reader.add(entries, Summary(str(name), ["split: the set's own"]), [])
    else:
        main = reader.read(path, options, labelled=not ignore_labels, may_lack_labels=True)
    options = replace(options, usual_columns=tuple(main.text_columns), parent_column=None)
    options = replace(options, feature_columns=(), usual_features=main.feature_columns)
    held_out = reader.read(dev, options) if dev else None
    extra = _read_unlabelled(reader, unlabelled, options) if unlabelled else None

    multi_label = decide_multi_label(store, main.summary, multi_label)
    for part in filter(None, [main, held_out, extra]):
        store.summarize(part.summary, part.indices, multi_label)
        say(str(part.summary))
    min_labels = 0 if ignore_labels else min_labels
    check_labels(store, main, held_out, multi_label=multi_label, min_labels=min_labels)
    if not store.labels and not ignore_labels:
        say(_describe_unlabelled(main))
    warn_of_odd_labels(store.labels, options, main.summary)
    parents = reader.parents.settle(store.labels)
    if parents and multi_label:
        raise TMNError("--parent-column needs one label a text. Leave it out, or --multi-label.")

    is_labelled = store.set_ids(multi_label) != UNLABELLED
    drawn = numpy.intersect1d(numpy.flatnonzero(is_labelled), reader.random_rows).astype(int)
    if public and public.sizes:
        sides = numpy.split(main.indices, numpy.cumsum(public.sizes))
    elif public:
        sides = list(paper_split(len(main.indices)))
    else:
        rows = main.indices[is_labelled[main.indices]]
        groups = _group(store, rows, multi_label, has_title=len(main.text_columns) > 1)
        sides = _split(store, rows, groups, multi_label, dev_size, test_size, seed)
        _prefer_random_dev(store, sides, drawn, seed)
    if held_out:
        _replace_dev(store, sides, held_out.indices[is_labelled[held_out.indices]], say)
        warn_of_untrained_labels(store, sides[TRAIN], sides[DEV])
    elif dev_size and len(sides[TRAIN]) and not len(sides[DEV]):
        warn(f"{main.summary.name}: no row can be spared for dev. Add rows, or use --dev.")
    n_labelled = len(sides[TRAIN])
    _add_unlabelled(store, sides, numpy.flatnonzero(~is_labelled), seed, say)

    train, dev_rows, test = (StoredRows(store, rows, multi_label) for rows in sides)
    splits = Splits(
        train=train,
        dev=dev_rows,
        test=test,
        has_own_dev=bool(held_out or public),
        lang=choose_language([row.text for row in train[:1000]], lang),
        labels=store.labels,
        multi_label=multi_label,
        n_labelled=n_labelled,
        n_unlabelled=len(train) - n_labelled,
        text_columns=_named(main.text_columns),
        parents=parents,
        feature_columns=list(main.feature_columns or feature_columns or ()),
        random_texts=store.text_ids[drawn].tolist(),
        label_source=main.summary.label_source,
    )
    say(
        f"Split into {n_labelled:,} train, {len(dev_rows):,} dev and {len(test):,} test rows, "
        f"with {splits.n_unlabelled:,} unlabelled for training (language: {splits.lang})"
    )
    return splits


def _check_request(inputs: list[Data], dev_size: float, test_size: float) -> None:
    if not (dev_size >= 0 and test_size >= 0 and dev_size + test_size < 1):
        raise TMNError("--dev-size and --test-size must be 0 or more, and add up to less than 1.")
    if list(map(str, inputs)).count("-") > 1:
        raise TMNError("Only one input can be standard input. Save the others as files.")


def _check_output_dir(folder: Path, source: Data, *others: Data) -> None:
    if is_corpus(source):
        raise TMNError(f"{source} is already converted. Give the original file, or one split.")
    if folder.exists() and not folder.is_dir():
        raise TMNError(f"Cannot write the folder {folder}: a file has that name.")
    if is_corpus(folder) and not _is_description(folder / DESCRIPTION):
        raise TMNError(f"The output would replace {folder / DESCRIPTION}. Name another folder.")
    for name in ENTRIES:
        check_output(folder / name, source, *others)


def _describe_unlabelled(part: Part) -> str:
    """Say that a file has no labels, and warn if another column might have held them."""
    name = part.summary.name
    if len(part.columns) > 1:
        warn(
            f"{name}: no labels were found in the columns {abridge(map(repr, part.columns), 20)}. "
            "If one of them holds labels, name it with --label-column."
        )
    return f"{name} has no labels, so all of its rows are for training"


def _is_description(path: Path) -> bool:
    """Tell whether `convert` wrote this corpus.json. A user's own data may have that name."""
    with path.open("rb") as file:
        return b'"format_version"' in file.read(100)


def _data_set_name(source: str | Path) -> str | None:
    """Return the data set that `source` names. A user's own file of that name comes first."""
    name, path = str(source), Path(source)
    if name in (SAMPLE, *PUBLIC_SETS):
        return None if path.is_file() or any(path.glob("*.spacy")) else name
    if name.isalnum() and not path.exists():
        raise TMNError(f"There is no file or data set '{name}'. The data sets: {list_names()}.")
    return None


def _read_unlabelled(reader: RowReader, source: str | Path, options: ReadOptions) -> Part:
    """Read the --unlabelled file with the main file's options, or without if they do not fit."""
    options = replace(options, label_column=None, format=None, usual_features=())
    is_pipe = str(source) == "-" or Path(source).is_fifo() or Path(source).is_char_device()
    if not is_pipe:  # A pipe can be read only once.
        try:
            with open_table(source, options, labelled=False):
                pass
        except TMNError:
            kept = ("encoding", "hashtags", "usual_columns")
            options = ReadOptions(**{name: getattr(options, name) for name in kept})
    return reader.read(source, options, labelled=False)


def _named(columns: list[str]) -> list[str]:
    """Drop columns that are known only by their place, which may differ in the next file."""
    return [] if any(re.fullmatch(r"column_\d+", column) for column in columns) else columns


def _group(store: RowStore, rows: Indices, multi_label: bool, *, has_title: bool) -> Indices:
    """Number the rows, so that those which must stay on one side of the split share a number."""
    if not has_title:
        return store.text_ids[rows]
    titles = numpy.fromiter((title_hash(row.text) for row in store.rows(rows, False)), numpy.int64)
    return limit_groups(titles, store.text_ids[rows], store.set_ids(multi_label)[rows])


def _split(
    store: RowStore,
    rows: Indices,
    groups: Indices,
    multi_label: bool,
    dev_size: float,
    test_size: float,
    seed: int,
) -> list[Indices]:
    sides = stratified_split(
        groups,
        store.set_ids(multi_label)[rows],
        store.label_sets,
        dev_size=dev_size,
        test_size=test_size,
        seed=seed,
    )
    # A streamed corpus is not shuffled again, and files are often sorted by label.
    return [shuffled(rows[sides == TRAIN], seed), rows[sides == DEV], rows[sides == TEST]]


def _prefer_random_dev(store: RowStore, splits: list[Indices], drawn: Indices, seed: int) -> None:
    """Take dev from a sheet's `drawn` rows, if enough. Suggested rows are harder than others."""
    rows = numpy.append(splits[TRAIN], splits[DEV])
    size = max(len(splits[DEV]), round(_RANDOM_DEV_SIZE * len(rows)))
    dev = shuffled(numpy.intersect1d(drawn, rows), seed)[:size]
    is_dev = numpy.isin(store.text_ids[rows], store.text_ids[dev])
    if 0 < len(splits[DEV]) <= 2 * len(dev) and not is_dev.all():
        splits[TRAIN], splits[DEV] = shuffled(rows[~is_dev], seed), rows[is_dev]


def _replace_dev(
    store: RowStore, splits: list[Indices], dev: Indices, say: Callable[[str], None]
) -> None:
    splits[TRAIN], splits[DEV] = numpy.concatenate([splits[TRAIN], splits[DEV]]), dev
    text_ids = store.text_ids
    if n_seen := numpy.isin(text_ids[dev], text_ids[splits[TRAIN]]).sum():
        say(f"{n_seen:,} dev row(s) have a text that is also in train, which flatters dev scores")


def _add_unlabelled(
    store: RowStore, splits: list[Indices], rows: Indices, seed: int, say: Callable[[str], None]
) -> None:
    text_ids = store.text_ids
    leaks = numpy.isin(text_ids[rows], text_ids[numpy.concatenate([splits[DEV], splits[TEST]])])
    if leaks.any():
        say(f"Left out {leaks.sum():,} unlabelled row(s) whose text is in dev or test")
    if not leaks.all():
        splits[TRAIN] = shuffled(numpy.concatenate([splits[TRAIN], rows[~leaks]]), seed)
