"""What an exported model runs. The wheel has a copy of this module and of those that it imports."""

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import spacy
from spacy.language import Language
from spacy.tokens import Doc

from ...pipeline.extensions import annotate, register_extensions
from ...runtime.attribution import Attribution, explain_scores
from ...runtime.decisions import Outputs
from ...runtime.engine import Engine
from ...runtime.files import read_folder
from ...runtime.lexicon import load_lexicon
from ...runtime.network import FoldedNetwork
from ...runtime.predictor import ChunkClassifier, DocClassifier, Predictor
from ...runtime.state import State
from ...runtime.tokens import tokenize, works_by_chunk

NETWORK_FILE = "network.safetensors"
SETTINGS_FILE = "settings.json"
TOKENIZER_FILE = "tokenizer.bin"


class ExportedCategorizer:
    """The component of an exported pipeline. It sets what `textcat_tmn` sets, and cannot train.

    Args:
        folder: The exported files.
    """

    def __init__(self, nlp: Language, folder: Path) -> None:
        self._arguments = nlp, folder
        files = read_folder(folder)
        self.state, self.settings = State.from_files(files), json.loads(files[SETTINGS_FILE])
        arrays = safetensors.numpy.load(files[NETWORK_FILE])
        network: Any = {
            k: v.astype(np.float32) if v.dtype == np.float16 else v for k, v in arrays.items()
        }
        self.engine = Engine(
            FoldedNetwork(**network),
            load_lexicon(files)[0],
            nlp.tokenizer,
            table_size=self.settings["table_size"],
            multi_label=self.state.multi_label,
        )
        self._notes = [(t["topic"], t["name"], tuple(t["words"])) for t in self.get_topics()]
        register_extensions(self.settings["extension_prefix"])

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (_make_language(self._arguments[1]), self._arguments[1])

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(self.state.labels)

    def __call__(self, doc: Doc) -> Doc:
        return next(self.pipe([doc]))

    def pipe(self, docs: Iterable[Doc], *, batch_size: int = 1000) -> Iterator[Doc]:
        threshold, prefix = self.settings["threshold"], self.settings["extension_prefix"]
        for batch in spacy.util.minibatch(docs, batch_size):
            annotate(
                batch, self.engine.classify_docs(batch), self.state, threshold, self._notes, prefix
            )
            yield from batch

    def get_topics(self, n_words: int = 10) -> list[dict[str, Any]]:
        """Each topic's id, name and up to ten of its words."""
        return [topic | {"words": topic["words"][:n_words]} for topic in self.settings["topics"]]

    def explain(self, doc: Doc, label: str | None = None) -> Attribution:
        """Share out the score of a label (by default the best) among tokens and topics."""
        outputs, names = self.engine.classify_docs([doc]), [name for _, name, _ in self._notes]
        attribute = partial(self.engine.attribute, doc, outputs.topics[0])
        return explain_scores(
            self.state, doc, outputs, label, attribute, names, self.settings["threshold"]
        )


def load_pipeline(folder: Path, factory: str, **overrides: Any) -> Language:
    """A pipeline whose one component is made by `factory`. `overrides` are `spacy.load`'s."""
    nlp, name = _make_language(folder), _read_settings(folder)["name"]
    nlp.meta.update(_read_settings(folder)["meta"])
    if name not in overrides.get("exclude", ()):
        nlp.add_pipe(factory, name)
        if name in overrides.get("disable", ()):
            nlp.disable_pipe(name)
    return nlp


def load_predictor(folder: Path) -> Predictor:
    nlp = _make_language(folder)
    tmn = ExportedCategorizer(nlp, folder)

    def through_docs(texts: Sequence[str]) -> Outputs:
        return tmn.engine.classify_docs([tokenize(nlp.tokenizer, text) for text in texts])

    by_chunk = works_by_chunk(nlp.tokenizer)
    classify = ChunkClassifier(tmn.engine, nlp) if by_chunk else DocClassifier(nlp, through_docs)
    return Predictor(classify, tmn.state, tmn.settings["threshold"], nlp.max_length)


def _read_settings(folder: Path) -> dict[str, Any]:
    return json.loads((folder / SETTINGS_FILE).read_bytes())


def _make_language(folder: Path) -> Language:
    settings = _read_settings(folder)
    nlp: Any = spacy.blank(settings["lang"], config={"nlp": settings["nlp"]})
    saved = (folder / TOKENIZER_FILE).read_bytes()
    # Loading the rules anew takes long, and they are mostly the language's own.
    if nlp.tokenizer.to_bytes(exclude=["vocab"]) != saved:
        nlp.tokenizer.from_bytes(saved, exclude=["vocab"])
    return nlp
