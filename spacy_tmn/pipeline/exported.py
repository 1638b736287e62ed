"""What an exported model runs. The wheel has a copy of this module and of those that it imports."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import spacy
from spacy.language import Language
from spacy.tokens import Doc

from ..errors import TMNError
from ..runtime.attribution import Attribution
from ..runtime.files import REMEDY, Files, read_folder, unseal
from ..runtime.lexicon import Lexicon
from ..runtime.model import Model, Predictor
from ..runtime.network import FoldedNetwork
from ..runtime.reader import DocMaker
from ..runtime.word_table import WordTable
from .extensions import annotate, register_extensions, topic_notes

CONFIG_FILE = "config.cfg"
TOKENIZER_FILE = "tokenizer.bin"
META_FILE = "meta.json"
PIPELINE_FOLDER = "pipeline"
COMPONENTS_FOLDER = "components"


class ExportedCategorizer:
    """The component of an exported pipeline. It sets what `textcat_tmn` sets, and cannot train.

    Args:
        package: The folder of the installed package.
        saved_as: The name that the component had when it was exported.
        threshold, extension_prefix, table_size: As in the config of `textcat_tmn`.
    """

    is_tmn = True

    def __init__(
        self,
        nlp: Language,
        package: Path,
        saved_as: str,
        threshold: float,
        extension_prefix: str,
        table_size: int,
    ) -> None:
        description, files = _read_sealed(package / COMPONENTS_FOLDER / saved_as)

        def load_table(lexicon: Lexicon) -> WordTable:
            weights = FoldedNetwork.from_files(files)
            table = WordTable(weights, lexicon, table_size, description["multi_label"])
            table.warm_up()
            return table

        self.classifier = Model.from_files(description, files, load_table, nlp.tokenizer)
        self.classifier.threshold = threshold
        self.classifier.warm_up()
        self.extension_prefix = extension_prefix
        self._notes = topic_notes(self.classifier)
        register_extensions(extension_prefix)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        register_extensions(self.extension_prefix)

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(self.classifier.labels)

    def __call__(self, doc: Doc) -> Doc:
        return next(self.pipe([doc]))

    def pipe(self, docs: Iterable[Doc], *, batch_size: int = 1000) -> Iterator[Doc]:
        for batch in spacy.util.minibatch(docs, batch_size):
            found = self.classifier.decide(self.classifier.run_docs(batch))
            annotate(batch, found, self._notes, self.extension_prefix)
            yield from batch

    def get_topics(self, n_words: int = 10) -> list[dict[str, Any]]:
        """List each topic's id, name and up to 40 of its words."""
        return self.classifier.get_topics(n_words)

    def explain(self, doc: Doc, label: str | None = None) -> Attribution:
        """Share out the score of a label, by default the best, among tokens and topics."""
        return self.classifier.explain_doc(doc, label)


def load_pipeline(package: Path, config: dict[str, Any] | None = None, **options: Any) -> Language:
    """Load the pipeline of an installed `package`. The other arguments are `spacy.load`'s."""
    _, files = _read_sealed(package / PIPELINE_FOLDER)
    overrides = spacy.util.dict_to_dot(config or {}, for_overrides=True)
    settings = spacy.util.load_config_from_str(files[CONFIG_FILE].decode(), overrides)
    meta = json.loads(files[META_FILE])
    nlp: Any = spacy.util.load_model_from_config(settings, meta=meta, auto_fill=True, **options)
    # Loading the rules anew takes long, and they are mostly the language's own.
    if nlp.tokenizer.to_bytes(exclude=["vocab"]) != files[TOKENIZER_FILE]:
        nlp.tokenizer.from_bytes(files[TOKENIZER_FILE], exclude=["vocab"])
    return nlp


def load_predictor(package: Path, name: str | None) -> Predictor:
    nlp: Any = load_pipeline(package)
    if name is None and len(nlp.pipe_names) > 1:
        raise TMNError(f"Name one of the components {nlp.pipe_names}, as in predictor(NAME).")
    model = nlp.get_pipe(name or nlp.pipe_names[0]).classifier
    make_docs = None if model.reader.own_tokens else DocMaker(nlp, [])
    return Predictor(replace(model, make_docs=make_docs))


def _read_sealed(folder: Path) -> tuple[dict[str, Any], Files]:
    files = read_folder(folder)
    try:
        return unseal(files), files
    except TMNError as error:
        cause = str(error).removesuffix(REMEDY)
        raise TMNError(f"Cannot load {folder}. {cause}Install its wheel again.") from error
