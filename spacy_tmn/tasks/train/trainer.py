"""One run of spaCy's loop on a corpus, and runs that hold labelled texts out."""

import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path

import numpy as np
from spacy.language import Language

from ...data.atomic import scratch_dir
from ...data.corpus.folder import Corpus, write_docs
from ...data.corpus.languages import blank_pipeline
from ...data.corpus.splits import assign_folds
from ...data.corpus.store import Row
from ...data.readers.docbin import read_docs
from ...errors import TMNWarning
from ...evaluation.predictions import Predictions
from ...model.device import use_device
from ...model.forward import get_shim
from ...pipeline.component import find_component
from ...pipeline.loading import load_pipeline
from ...pipeline.predictor import classify_texts
from ...pipeline.readers import MAX_UNLABELLED
from ...pipeline.schedule import LEAST_DEV_TO_CHOOSE
from ...runtime.labels import gold_array, is_labelled
from ...runtime.text import text_hash
from .config import component_name, make_config
from .loop import run_training
from .options import TrainOptions


@dataclass(frozen=True)
class Trainer:
    """Trains models with one set of options.

    Attributes:
        scratch: A folder that outlasts the models.
        resumed: The pipeline that `settings.init_from` names.
    """

    corpus: Corpus
    scratch: Path
    settings: TrainOptions
    resumed: Language | None

    def train(self, *, quiet: bool, keep_weights: bool = True) -> Language:
        """Train on the corpus. Without `keep_weights`, `resumed` gives only its word vectors."""
        config = make_config(self.corpus, self.settings, self.resumed, keep_weights=keep_weights)
        if not self.corpus.n_dev:  # A fold may lack a label, and all must have them in one order.
            blocks = config.setdefault("initialize", {}).setdefault("components", {})
            initialize = blocks.setdefault(component_name(config), {})
            initialize["labels"] = initialize.get("labels") or self.corpus.labels
        choose_best = self.corpus.n_dev >= LEAST_DEV_TO_CHOOSE
        with use_device(self.settings.gpu_id, config):
            nlp = load_pipeline(
                run_training(config, self.scratch, quiet=quiet, choose_best=choose_best)
            )
        get_shim(find_component(nlp).model).round_weights()
        return nlp

    def classify(self, nlp: Language, rows: Sequence[Row]) -> Predictions:
        """The predictions for labelled rows, beside their labels."""
        with use_device(self.settings.gpu_id, nlp.config):
            found = classify_texts(nlp, [row.text for row in rows])
        labels = list(dict.fromkeys([*found.labels, *self.corpus.labels]))
        gold = gold_array([row.cats for row in rows], labels, multi_label=found.multi_label)
        # The models of two folds need not have as many topics, and no score needs them.
        return replace(found.with_labels(labels), gold=gold, topics=found.topics[:, :0])

    def labelled_rows(self, *splits: Path) -> list[Row]:
        multi_label = self.corpus.multi_label
        return [
            row for row in self._rows(*splits) if is_labelled(row.cats, multi_label=multi_label)
        ]

    def pooled(self, folder: Path, without: Collection[int] = ()) -> "Trainer":
        """A trainer in `folder` for train and dev together, `without` the texts of some hashes."""
        corpus, counts = replace(self.corpus, folder=folder / "pooled"), [0, 0]

        def rows() -> Iterator[Row]:
            for row in self._rows(self.corpus.train, self.corpus.dev):
                if text_hash(row.text) not in without and (row.cats or counts[0] < MAX_UNLABELLED):
                    counts[bool(row.cats)] += 1
                    yield row

        nlp = blank_pipeline(corpus.lang)
        corpus.folder.mkdir()
        n_tokens = write_docs(rows(), nlp, corpus.train)
        write_docs([], nlp, corpus.dev)
        corpus = replace(
            corpus, n_unlabelled=counts[0], n_labelled=counts[1], n_dev=0, n_tokens=n_tokens
        )
        return replace(self, corpus=corpus, scratch=folder)

    def make_folds(self, n_folds: int) -> list[list[Row]]:
        """The labelled rows of train and dev, in that many parts, or one for each distinct text."""
        rows = self.labelled_rows(self.corpus.train, self.corpus.dev)
        cats = [row.cats for row in rows]
        true = gold_array(cats, self.corpus.labels, multi_label=self.corpus.multi_label) == 1
        folds = assign_folds([row.text for row in rows], true, n_folds, self.settings.seed or 0)
        return [[rows[row] for row in np.flatnonzero(folds == fold)] for fold in np.unique(folds)]

    def predict_held_out(
        self, parts: Sequence[Sequence[Row]], log: Callable[[str], None]
    ) -> Predictions:
        """Predictions for each part, by a model and a teacher that saw none of its texts."""
        keep_weights, found = not self._has_seen_most(row for part in parts for row in part), []
        for number, part in enumerate(parts, 1):
            step = f"Fold {number} of {len(parts)}: training" if len(parts) > 1 else "Training"
            log(f"{step} without {len(part):,} labelled texts, to score on them")
            # The final run repeats any warning that matters.
            quietly = warnings.catch_warnings(action="ignore", category=TMNWarning)
            with scratch_dir(self.scratch / "fold") as folder, quietly:
                trainer = self.pooled(folder, {text_hash(row.text) for row in part})
                found.append(
                    self.classify(trainer.train(quiet=True, keep_weights=keep_weights), part)
                )
        return reduce(Predictions.join, found)

    def _has_seen_most(self, rows: Iterable[Row]) -> bool:
        """Then only a model that starts afresh can be scored on them."""
        if self.resumed is None:
            return False
        state = find_component(self.resumed).state
        has_all_labels = set(state.labels) <= set(self.corpus.labels)
        return has_all_labels and bool(state.has_seen(row.text for row in rows).mean() > 0.5)

    def _rows(self, *splits: Path) -> Iterator[Row]:
        return (Row(doc.text, doc.cats) for split in splits for doc in read_docs(split))
