"""A teacher's scores on real and made-up texts, as a corpus for a student."""

import random
import shutil
from dataclasses import replace
from pathlib import Path

from spacy.language import Language
from spacy.tokens import DocBin
from spacy.util import minibatch

from ..data.corpus.folder import Corpus
from ..data.corpus.languages import blank_pipeline
from ..data.readers.docbin import read_docs
from ..errors import TMNError
from ..pipeline.classify import make_docs
from ..pipeline.targets import SYNTHETIC
from ..runtime.tokens import tokenize
from ..teacher.augmentation import augment

_SHARD_SIZE = 20_000
_GOLD_SHARE = 0.5
"""How much of a labelled text's target is its label. The rest is the teacher's scores."""


def write_soft_labels(
    teacher: Language, corpus: Corpus, folder: Path, *, n_copies: int, seed: int
) -> Corpus:
    """Write a corpus with the same dev, in whose train every text has soft `cats`."""
    nlp = blank_pipeline(corpus.lang)
    docs = list(read_docs(corpus.train, nlp.vocab))
    tokens = [[token.text_with_ws for token in doc] for doc in docs if len(doc)]
    made_up = list(augment(tokens, n_copies, random.Random(seed)))
    texts = [doc.text for doc in docs] + made_up
    soft = replace(corpus, folder=folder, n_labelled=len(texts), n_unlabelled=0, n_test=0)
    soft.train.mkdir(parents=True)
    n_tokens = 0
    for number, shard in enumerate(minibatch(range(len(texts)), _SHARD_SIZE)):
        # A transformer wastes less on padding if its texts are of like length.
        shard.sort(key=lambda index: len(texts[index]))
        saved = DocBin(attrs=["ORTH"], store_user_data=True)
        for index, scored in zip(
            shard, teacher.pipe(make_docs(teacher, (texts[i] for i in shard))), strict=True
        ):
            doc = tokenize(nlp.make_doc, texts[index])
            gold = docs[index].cats if index < len(docs) else {}
            doc.cats = _targets(scored.cats, gold, corpus)
            if index >= len(docs):
                doc.user_data[SYNTHETIC] = True
            saved.add(doc)
            n_tokens += len(doc)
        saved.to_disk(soft.train / f"{number:06}.spacy")
    (shutil.copytree if corpus.dev.is_dir() else shutil.copyfile)(corpus.dev, soft.dev)
    soft = replace(soft, n_tokens=n_tokens)
    soft.save()
    return soft


def _targets(scores: dict[str, float], gold: dict[str, float], corpus: Corpus) -> dict[str, float]:
    if missing := [label for label in corpus.labels if label not in scores]:
        raise TMNError(
            f"The teacher gives no score for the labels {missing}, only for {list(scores)}. It "
            "must be a text classifier that was trained with the labels of this data."
        )
    total = 1.0 if corpus.multi_label else sum(scores[label] for label in corpus.labels)
    targets = {}
    for label in corpus.labels:
        score = scores[label] / total if total else 1 / len(corpus.labels)
        absent = 0.0 if gold and not corpus.multi_label else score
        targets[label] = min(1.0, score + _GOLD_SHARE * (gold.get(label, absent) - score))
    return targets
