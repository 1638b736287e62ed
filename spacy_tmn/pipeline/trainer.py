"""Carrying out a plan through spaCy's own loop, for a config that needs that."""

import io
import sys
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
from confection import Config
from spacy.training.initialize import init_nlp
from spacy.training.loop import DIR_MODEL_BEST, DIR_MODEL_LAST
from spacy.training.loop import train as train_nlp
from thinc.api import CupyOps, get_current_ops

from spacy_tmn_settings import config_key

from ..data.corpus import Metadata, Splits
from ..data.store import Row
from ..display.progress import Log, silent
from ..nn.inference import torch_network
from ..runtime.decisions import Mask
from ..runtime.model import Model
from ..training.dataset import Dataset
from ..training.plan import Plan
from .component import TopicMemoryCategorizer, load_component
from .config import calibrates, component_name, explain_config_errors, set_steps, set_value
from .loading import load_pipeline

_PLANNED = ("teach", "tune_teacher", "use_terms", "min_texts")


class LoopTrainer:
    """The `Trainer` that runs spaCy's loop, on DocBins that it writes into `scratch`.

    Attributes:
        component: That of the pipeline which was trained last.
    """

    component: TopicMemoryCategorizer

    def __init__(
        self, config: Config, data: Dataset, plan: Plan, corpus: Metadata, scratch: Path, log: Log
    ) -> None:
        self._config, self._data, self._plan, self._corpus = config, data, plan, corpus
        self._folder, self._is_quiet = scratch, log is silent
        self._name = component_name(config)
        self._last: Path | None = None
        renamed = list(map(list, dict(plan.settings.rename).items()))
        self._set(config, rename=renamed, drop_labels=plan.settings.drop_labels)

    def train_without(self, part: Mask) -> tuple[Model, Mask]:
        data, plan, config = self._data, self._plan, self._config.copy()
        rows = plan.rows if plan.scoring == "dev" else ~data.copies_of(part)
        dev = scored = part
        if plan.settings.stops_early and len(hashes := np.unique(data.hashes[part])) > 1:
            # Rows that choose when to stop cannot give the score.
            dev = part & np.isin(data.hashes, hashes[::2])
            scored = part & ~dev
        if plan.scores_afresh:
            self._set(config, keep_weights=False)
        return self._train(config, rows, dev, "scored"), scored

    def train_final(self) -> Model:
        config, plan = self._config.copy(), self._plan
        if plan.scoring == "dev":
            return self.component.detach()
        if self._last and not plan.scores_afresh:
            self._set(
                config, init_from=str(self._last), keep_weights=True, rename=[], drop_labels=[]
            )
            for other in set(config["nlp"]["pipeline"]) - {self._name}:
                config["components"][other] = {"source": str(self._last)}
            if plan.final_steps:
                set_steps(config, plan.final_steps)
        return self._train(config, plan.rows, ~plan.rows, "final-run")

    def _set(self, config: Config, **settings: Any) -> None:
        for name, value in settings.items():
            set_value(config, config_key(name, self._name), value)

    def _train(self, config: Config, rows: Mask, dev: Mask, name: str) -> Model:
        folder, plan, settings = self._folder / name, self._plan, self._plan.settings
        splits = Splits(
            train=self._select(rows),
            dev=self._select(dev),
            test=[],
            has_own_dev=True,
            **self._corpus.metadata(),
        )
        corpus = splits.save(folder, self._data.corpus.reader.tokenizer)
        config["paths"].update(train=str(corpus.train), dev=str(corpus.dev))
        # A fold has other counts than the whole, and must not decide anew from its own.
        self._set(config, labels=plan.labels, **{key: getattr(settings, key) for key in _PLANNED})
        if calibrates(config["training"]):  # The caller does that.
            config["training"]["before_to_disk"] = None
        if "topics" in config["components"][self._name].get("model", {}):
            self._set(config, n_topics=plan.n_topics)

        gpu_id = -1 if settings.device.index is None else settings.device.index
        # All that spaCy does with the id is to let CuPy share torch's memory.
        thinc_id = gpu_id if isinstance(get_current_ops(), CupyOps) else -1
        with explain_config_errors():
            nlp = init_nlp(config, use_gpu=thinc_id)
        stdout = io.StringIO() if self._is_quiet else cast(IO[str], _WithoutSaveNotes(sys.stdout))
        train_nlp(nlp, folder, use_gpu=thinc_id, stdout=stdout)

        chose_step = settings.stops_early and dev.any()
        self._last = folder / (DIR_MODEL_BEST if chose_step else DIR_MODEL_LAST)
        nlp = load_pipeline(self._last)
        # The saved config describes the whole run, and names no temporary folder.
        planned = self._config.copy()
        nlp.config["initialize"]["components"] = planned.get("initialize", {}).get("components", {})
        nlp.config["training"].update(planned["training"])
        self.component = load_component(nlp, self._name)
        torch_network(self.component.classifier).round_weights()
        return self.component.detach()

    def _select(self, rows: Mask) -> list[Row]:
        data, selected = self._data, []
        for row in np.flatnonzero(rows):
            gold = zip(data.labels, data.gold[row].tolist(), strict=True)
            cats = {label: value for label, value in gold if not np.isnan(value)}
            selected.append(Row(data.texts[row], cats, not data.is_real[row], data.features[row]))
        return selected


class _WithoutSaveNotes:
    """spaCy reports what it saves, but into a folder that the user will never see."""

    def __init__(self, stream: IO[str]) -> None:
        self.stream = stream

    def write(self, text: str) -> int:
        hidden = "Saved pipeline to" in text or "Aborting and saving" in text
        return len(text) if hidden else self.stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)
