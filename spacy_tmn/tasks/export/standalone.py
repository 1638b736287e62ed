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

from ...errors import TMNError
from ...pipeline.extensions import annotate, register_extensions
from ...runtime.attribution import Attribution, explain_scores
from ...runtime.decisions import Outputs
from ...runtime.engine import Engine
from ...runtime.files import REMEDY, Files, read_folder
from ...runtime.lexicon import load_lexicon
from ...runtime.network import FoldedNetwork
from ...runtime.predictor import DocClassifier, Predictor, without_docs
from ...runtime.state import State
from ...runtime.terms import TermModel
from ...runtime.tokens import tokenize

NETWORK_FILE = "network.safetensors"
CONFIG_FILE = "config.cfg"
TOPICS_FILE = "topics.json"
TOKENIZER_FILE = "tokenizer.bin"
META_FILE = "meta.json"
MODEL_FOLDER = "model"


class ExportedCategorizer:
    """The component of an exported pipeline. It sets what `textcat_tmn` sets, and cannot train.

    Args:
        package: The folder of the installed package.
        threshold, extension_prefix, table_size: As in the config of `textcat_tmn`.
    """

    def __init__(
        self, nlp: Language, package: Path, threshold: float, extension_prefix: str, table_size: int
    ) -> None:
        files, self.state = _read_model(package)
        self.threshold, self.extension_prefix = threshold, extension_prefix
        arrays = safetensors.numpy.load(files[NETWORK_FILE])
        network: Any = {
            k: v.astype(np.float32) if v.dtype == np.float16 else v for k, v in arrays.items()
        }
        self.engine = Engine(
            FoldedNetwork(**network),
            load_lexicon(files)[0],
            TermModel.from_files(files),
            nlp.tokenizer,
            table_size=table_size,
            multi_label=self.state.multi_label,
        )
        self._topics = json.loads(files[TOPICS_FILE])
        self._notes = [(t["topic"], t["name"], tuple(t["words"])) for t in self._topics]
        register_extensions(extension_prefix)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        register_extensions(self.extension_prefix)

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(self.state.labels)

    def __call__(self, doc: Doc) -> Doc:
        return next(self.pipe([doc]))

    def pipe(self, docs: Iterable[Doc], *, batch_size: int = 1000) -> Iterator[Doc]:
        for batch in spacy.util.minibatch(docs, batch_size):
            outputs = self.engine.classify_docs(batch)
            annotate(batch, outputs, self.state, self.threshold, self._notes, self.extension_prefix)
            yield from batch

    def get_topics(self, n_words: int = 10) -> list[dict[str, Any]]:
        """Each topic's id, name and up to ten of its words."""
        return [topic | {"words": topic["words"][:n_words]} for topic in self._topics]

    def explain(self, doc: Doc, label: str | None = None) -> Attribution:
        """Share out the score of a label (by default the best) among tokens and topics."""
        outputs, names = self.engine.classify_docs([doc]), [name for _, name, _ in self._notes]
        attribute = partial(self.engine.attribute, doc, outputs.topics[0])
        return explain_scores(self.state, doc, outputs, label, attribute, names, self.threshold)


def load_pipeline(package: Path, config: dict[str, Any] | None = None, **options: Any) -> Language:
    """The pipeline of an installed `package`. The other arguments are those of `spacy.load`."""
    files, _ = _read_model(package)
    overrides = spacy.util.dict_to_dot(config or {}, for_overrides=True)
    settings = spacy.util.load_config_from_str(files[CONFIG_FILE].decode(), overrides)
    meta = json.loads(files[META_FILE])
    nlp: Any = spacy.util.load_model_from_config(settings, meta=meta, auto_fill=True, **options)
    # Loading the rules anew takes long, and they are mostly the language's own.
    if nlp.tokenizer.to_bytes(exclude=["vocab"]) != files[TOKENIZER_FILE]:
        nlp.tokenizer.from_bytes(files[TOKENIZER_FILE], exclude=["vocab"])
    return nlp


def load_predictor(package: Path) -> Predictor:
    nlp = load_pipeline(package)
    tmn: Any = nlp.pipeline[0][1]
    classify = without_docs(tmn.engine, nlp) or DocClassifier(nlp, _through_docs)
    return Predictor(classify, tmn.state, tmn.threshold, nlp.max_length)


def _through_docs(nlp: Any, texts: Sequence[str]) -> Outputs:
    engine = nlp.pipeline[0][1].engine
    return engine.classify_docs([tokenize(nlp.tokenizer, text) for text in texts])


def _read_model(package: Path) -> tuple[Files, State]:
    """The model's files and its state, once every file has passed its checksum."""
    files = read_folder(package / MODEL_FOLDER)
    try:
        return files, State.from_files(files)
    except TMNError as error:
        cause = str(error).removesuffix(REMEDY)
        raise TMNError(f"Cannot load {package}. {cause}Install its wheel again.") from error
