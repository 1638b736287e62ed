"""The two ways to carry out a plan: on arrays in memory, or through spaCy's own loop.

Both train without some rows, as often as the plan has folds, and then once with all rows.
"""

import io
import sys
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
from confection import Config
from spacy.language import Language
from spacy.tokens import DocBin
from spacy.training.initialize import init_nlp
from spacy.training.loop import DIR_MODEL_BEST, DIR_MODEL_LAST
from spacy.training.loop import train as train_nlp
from spacy.util import registry
from spacy.vocab import Vocab
from thinc.api import CupyOps, get_current_ops

from ...data.corpus import Corpus
from ...data.formats import read_docs
from ...display.progress import Log, silent
from ...nn.device import one_thread
from ...pipeline.component import find_component
from ...pipeline.loading import load_pipeline, move_pipeline
from ...pipeline.pretrained import add_pretrained
from ...runtime.decisions import Mask
from ...runtime.text import text_hash
from ...training.dataset import Dataset
from ...training.fit import Run, fit
from ...training.plan import Plan
from .config import build_pipeline, component_name, explain_config_errors, set_steps, set_value


class InMemory:
    """Trains with `fit`. All folds share the dataset, its vectors and its made-up texts.

    Attributes:
        encoder: The sentence encoder of the model that was trained last, if it has one.
    """

    def __init__(self, config: Config, data: Dataset, plan: Plan, vocab: Vocab, log: Log) -> None:
        self._config, self._log = config, log
        self._nlp = build_pipeline(config, vocab)
        self._data, self._plan, self._frozen = add_pretrained(data, plan, vocab, log)
        self.encoder = self._frozen
        self._last: Run | None = None

    def train_without(self, part: Mask) -> tuple[Language, Mask]:
        """A pipeline that has not learned from the `part`, and the rows that can score it."""
        data, plan = self._data, self._plan
        rows = plan.rows
        if plan.scoring != "dev":
            rows = data.without(data.copies_of(np.pad(part, (0, len(data) - len(part)))))
        self._last = None
        self._last = self._fit(
            rows, keep_weights=plan.settings.keep_weights and not plan.scores_afresh
        )
        return self._nlp, part

    def train_final(self) -> Language:
        if self._last is None or self._plan.scores_afresh:
            self._fit(self._plan.rows)
        else:
            self._fit(self._plan.rows, self._last, steps=self._plan.final_steps)
        return self._nlp

    def _fit(self, rows: Mask, earlier: Run | None = None, **changes: Any) -> Run:
        plan = replace(self._plan, settings=replace(self._plan.settings, **changes))
        config = self._config.copy()
        if earlier:
            set_steps(config, plan.settings.steps)
        optimizer = registry.resolve({"it": config.interpolate()["training"]["optimizer"]})["it"]
        with one_thread(numpy_too=True):
            run = fit(
                self._data,
                plan,
                rows,
                optimizer,
                encoder=self._frozen,
                earlier=earlier,
                log=self._log,
            )
        self.encoder = run.encoder
        run.classifier.round_weights()
        find_component(self._nlp).classifier = run.classifier
        return run


class SpacyLoop:
    """Trains a config that needs spaCy's loop, on DocBins that it writes into `scratch`."""

    encoder = None

    def __init__(
        self, config: Config, data: Dataset, plan: Plan, corpus: Corpus, scratch: Path, log: Log
    ) -> None:
        self._config, self._data, self._plan, self._corpus = config, data, plan, corpus
        self._folder, self._is_quiet = scratch, log is silent
        self._last: Path | None = None

    def train_without(self, part: Mask) -> tuple[Language, Mask]:
        """As `InMemory.train_without`. Rows that choose when to stop cannot give the score."""
        data, plan, config = self._data, self._plan, self._config.copy()
        rows = plan.rows if plan.scoring == "dev" else ~data.copies_of(part)
        dev = scored = part
        if plan.settings.stops_early and len(hashes := np.unique(data.hashes[part])) > 1:
            dev = part & np.isin(data.hashes, hashes[::2])
            scored = part & ~dev
        if plan.scores_afresh:
            set_value(config, f"initialize.components.{component_name(config)}.keep_weights", False)
        return self._train(config, rows, dev, "scored"), scored

    def train_final(self) -> Language:
        config, plan = self._config.copy(), self._plan
        if self._last and not plan.scores_afresh:
            name = component_name(config)
            set_value(config, f"initialize.components.{name}.init_from", str(self._last))
            set_value(config, f"initialize.components.{name}.keep_weights", True)
            for other in set(config["nlp"]["pipeline"]) - {name}:
                config["components"][other] = {"source": str(self._last)}
            if plan.final_steps:
                set_steps(config, plan.final_steps)
        return self._train(config, plan.rows, ~plan.rows, "final-run")

    def _train(self, config: Config, rows: Mask, dev: Mask, name: str) -> Language:
        folder, settings = self._folder / name, self._plan.settings
        folder.mkdir(exist_ok=True)
        for split, chosen in [("train", rows), ("dev", dev)]:
            config["paths"][split] = str(self._write(chosen, folder / f"{split}.spacy"))
        # A fold has other counts than the whole, and must not decide anew from its own.
        component = component_name(config)
        if topics := config["components"][component].get("model", {}).get("topics"):
            topics["n_topics"] = self._plan.n_topics
        for key, value in [
            ("labels", self._plan.labels),
            ("teach", settings.teach),
            ("tune_teacher", settings.tune_teacher),
            ("use_terms", settings.use_terms),
            ("min_texts", settings.min_texts),
        ]:
            set_value(config, f"initialize.components.{component}.{key}", value)
        gpu_id = -1 if settings.device.index is None else settings.device.index
        # All that spaCy does with the id is to let CuPy share torch's memory.
        thinc_id = gpu_id if isinstance(get_current_ops(), CupyOps) else -1
        with explain_config_errors():
            nlp = init_nlp(config, use_gpu=thinc_id)
        move_pipeline(nlp, gpu_id)
        stdout = io.StringIO() if self._is_quiet else cast(IO[str], _WithoutSaveNotes(sys.stdout))
        train_nlp(nlp, folder, use_gpu=thinc_id, stdout=stdout)
        self._last = folder / (
            DIR_MODEL_BEST if settings.stops_early and dev.any() else DIR_MODEL_LAST
        )
        nlp = load_pipeline(self._last)
        move_pipeline(nlp, gpu_id)
        find_component(nlp).classifier.round_weights()
        # The saved config describes the whole run, and names no temporary folder.
        planned = self._config.copy()
        nlp.config["initialize"]["components"] = planned.get("initialize", {}).get("components", {})
        nlp.config["training"].update(planned["training"])
        return nlp

    def _write(self, rows: Mask, path: Path) -> Path:
        data, docs = self._data, DocBin(attrs=["ORTH", "NORM"], store_user_data=True)
        for split, is_dev in [(self._corpus.train, False), (self._corpus.dev, True)]:
            wanted = set(data.hashes[rows & (data.is_dev == is_dev)].tolist())
            for doc in read_docs(split) if wanted else ():
                if text_hash(doc.text) in wanted:
                    docs.add(doc)
        docs.to_disk(path)
        return path


class _WithoutSaveNotes:
    """spaCy reports what it saves, but into a folder that the user will never see."""

    def __init__(self, stream: IO[str]) -> None:
        self.stream = stream

    def write(self, text: str) -> int:
        hidden = "Saved pipeline to" in text or "Aborting and saving" in text
        return len(text) if hidden else self.stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)
