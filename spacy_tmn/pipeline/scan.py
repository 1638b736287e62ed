"""One pass over the training examples: their words, their labels, and a sample of their texts."""

import random
from array import array
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
from spacy.attrs import ORTH
from spacy.language import Language
from spacy.tokens import Doc
from spacy.training import Example
from spacy.util import resolve_dot_names

from ..runtime.labels import is_labelled
from ..runtime.text import Fingerprints, Normalizer, text_hash
from ..runtime.tokens import Tokenizer, read_words
from ..training.vocabulary import TokenizedCorpus
from .repeats import limit_repeats
from .targets import SYNTHETIC, LabelCounts

MAX_STREAMED_TEXTS = 1_000_000
"""How much of a streamed corpus, which may have no end, the vocabulary is built from."""
MAX_SAMPLED_TEXTS = 50_000
"""How many labelled texts the sample keeps, and how many unlabelled ones."""
_SPACY_STREAM_SAMPLE = 100


def doc_key(doc: Doc) -> bytes:
    """The same for all Docs with the same tokens, and quicker to get than their text."""
    return doc.to_array(ORTH).tobytes()


@dataclass
class Reservoir:
    """A random sample of a stream's examples."""

    examples: list[Example] = field(default_factory=list)
    n_seen: int = 0
    _random: random.Random = field(default_factory=lambda: random.Random(0))

    def add(self, example: Example) -> None:
        self.n_seen += 1
        if len(self.examples) < MAX_SAMPLED_TEXTS:
            self.examples.append(example)
        elif (place := self._random.randrange(self.n_seen)) < MAX_SAMPLED_TEXTS:
            self.examples[place] = example


@dataclass(frozen=True)
class TrainingData:
    """What the pass has found. The samples hold real texts only, and only if asked for."""

    corpus: TokenizedCorpus
    counts: LabelCounts
    labelled: Reservoir
    unlabelled: Reservoir
    trained_on: Fingerprints


def scan_examples(
    get_examples: Callable[[], Iterable[Example]],
    nlp: Language | None,
    normalizer: Normalizer,
    tokenizer: Tokenizer | None,
    *,
    multi_label: bool,
    sample: bool,
) -> TrainingData:
    """Take all that initialisation needs in one pass, since each pass reads the corpus anew."""
    counts, labelled, unlabelled = LabelCounts(multi_label), Reservoir(), Reservoir()
    hashes = array("q")

    def docs() -> Iterator[Doc]:
        for example in limit_repeats(map(_check_example, _all_examples(get_examples, nlp))):
            counts.add(example.reference)
            if SYNTHETIC not in example.reference.user_data:
                has_label = is_labelled(example.reference.cats, multi_label=multi_label)
                if has_label:
                    hashes.append(text_hash(example.predicted.text))
                if sample and len(example.predicted):
                    (labelled if has_label else unlabelled).add(example)
                yield example.predicted

    corpus = TokenizedCorpus.from_texts(read_words(docs(), normalizer, tokenizer), normalizer)
    return TrainingData(corpus, counts, labelled, unlabelled, np.array(hashes).astype(np.uint32))


def _all_examples(
    get_examples: Callable[[], Iterable[Example]], nlp: Language | None
) -> Iterable[Example]:
    """Of a streamed corpus, spaCy hands over only a sample, which is no vocabulary."""
    if nlp is None or nlp.config["training"]["max_epochs"] != -1:
        return get_examples()
    if len(list(islice(get_examples(), _SPACY_STREAM_SAMPLE + 1))) != _SPACY_STREAM_SAMPLE:
        return get_examples()
    config = nlp.config.interpolate()
    (corpus,) = resolve_dot_names(config, [config["training"]["train_corpus"]])
    return islice(corpus(nlp), MAX_STREAMED_TEXTS)


def _check_example(example: Example) -> Example:
    if not isinstance(example, Example):
        raise TypeError(f"get_examples must give Examples, not {type(example)}.")
    return example
