"""Registered readers for a config: a corpus with a cap on unlabelled texts, and label names."""

from collections.abc import Callable, Iterator
from pathlib import Path

from spacy.language import Language
from spacy.training import Corpus, Example
from spacy.util import registry

MAX_UNLABELLED = 100_000


@registry.readers("spacy_tmn.Corpus.v1")
def make_corpus_reader(
    *, path: Path | None, max_unlabelled: int = MAX_UNLABELLED
) -> Callable[[Language], Iterator[Example]]:
    """As `spacy.Corpus.v1`, but with only the first `max_unlabelled` Docs that have no cats."""

    def read(nlp: Language) -> Iterator[Example]:
        from ..data.readers.docbin import read_docs

        assert path is not None
        n_unlabelled, corpus = 0, Corpus(path)
        for doc in read_docs(Path(path), nlp.vocab):
            n_unlabelled += not doc.cats
            if doc.cats or n_unlabelled <= max_unlabelled:
                yield from corpus.make_examples(nlp, [doc])

    return read


@registry.readers("spacy_tmn.read_label_names.v1")
def read_label_names_v1(*, path: Path) -> dict[str, str]:
    """The labels of a `--label-names` file, each with its description."""
    from ..data.corpus.label_names import read_label_names

    return read_label_names(path)
