"""Reading the training data once, and checking what it holds."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

from spacy.language import Language
from spacy.tokens import Doc
from spacy.training import Example
from spacy.util import resolve_dot_names
from spacy.vocab import Vocab

from ..errors import TMNError, warn
from ..ml.census import Census
from ..ml.embeddings import from_vocab, load_embeddings
from ..ml.vectors import Vectors
from .targets import LabelCounts
from .teaching import SYNTHETIC

MAX_STREAMED_TEXTS = 1_000_000
"""How much of a streamed corpus, which may have no end, the vocabulary is built from."""
_SPACY_STREAM_SAMPLE = 100


def survey(
    get_examples: Callable[[], Iterable[Example]], nlp: Language | None, *, multi_label: bool
) -> tuple[Census, LabelCounts]:
    """Take the words and the labels in one pass, since each pass reads the corpus anew."""

    def read(examples: Iterable[Example]) -> tuple[Census, LabelCounts]:
        counts = LabelCounts(multi_label)

        def docs() -> Iterator[Doc]:
            for example in examples:
                if not isinstance(example, Example):
                    raise TypeError(f"get_examples must give Examples, not {type(example)}.")
                counts.add(example.reference)
                if SYNTHETIC not in example.reference.user_data:
                    yield example.predicted

        return Census.take(docs()), counts

    census, counts = read(get_examples())
    # Of a streamed corpus, spaCy hands over only a sample, which is no vocabulary.
    streamed = nlp is not None and nlp.config["training"]["max_epochs"] == -1
    if nlp is not None and streamed and len(census.lengths) == _SPACY_STREAM_SAMPLE:
        config = nlp.config.interpolate()
        (corpus,) = resolve_dot_names(config, [config["training"]["train_corpus"]])
        return read(islice(corpus(nlp), MAX_STREAMED_TEXTS))
    return census, counts


def settle_labels(first: Sequence[str], counts: LabelCounts) -> list[str]:
    """The labels known beforehand, then the other ones in the data."""
    labels = list(dict.fromkeys([*first, *sorted(counts.true)]))
    if not labels:
        raise TMNError(
            "The TMN component found no labels. Pass examples whose reference Docs have cats to "
            "nlp.initialize(), or make a corpus with `spacy-tmn convert`."
        )
    if len(labels) < 2 and not counts.multi_label:
        raise TMNError(
            f"textcat_tmn needs two labels or more, and found only {labels[0]!r}. Add examples of "
            "another label, or use textcat_tmn_multilabel for a yes-or-no question."
        )
    if counts.multi_label and counts.n_labelled and not counts.has_negatives:
        warn(
            "The training data has no negatives: a label that is absent from cats is unknown, so "
            "the model will learn to give every label to every text. Set the labels that do not "
            "apply to 0.0, or let `spacy-tmn convert` fill them in from a list of true labels."
        )
    return labels


def vector_source(
    embeddings: str | None, vocab: Vocab
) -> Callable[[Sequence[str]], Vectors] | None:
    """How to load the frozen vectors, or None if they are to be fitted on the text."""
    if embeddings is None:
        return (lambda words: from_vocab(vocab, words, vocab.lang)) if vocab.vectors.size else None
    if embeddings.lower() == "none":
        return None
    return lambda words: load_embeddings(embeddings, lang=vocab.lang, words=words)
