"""The pipeline component, and finding it in a pipeline."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
import srsly
from spacy.language import Language
from spacy.pipeline import TrainablePipe
from spacy.tokens import Doc, Span
from spacy.training import Example, validate_examples
from spacy.util import logger
from thinc.api import Model as ThincModel
from thinc.api import Optimizer, set_dropout_rate

from spacy_tmn_settings import INITIALIZE, block_parameters, shows

from ..display.html import Explanation
from ..display.progress import Log, silent
from ..errors import TMNError, warn
from ..evaluation.predictions import Predictions
from ..nn.device import one_thread
from ..nn.inference import torch_network
from ..runtime.decisions import Calibration, Outputs
from ..runtime.features import FEATURES_KEY, read_features
from ..runtime.files import DESCRIPTION_FILE, Files, read_file, read_folder, write_folder
from ..runtime.model import Model
from ..runtime.reader import DocMaker
from ..training.calibration import calibrate_on
from ..training.fit import start_run
from ..training.initialize import OTHER_ARCHITECTURE
from ..training.plan import make_plan
from ..training.settings import Recipe
from ..training.step import Learner
from ..training.targets import QualityTargets
from .examples import (
    Guidance,
    add_corpus_facts,
    all_examples,
    classify_examples,
    find_corpus,
    read_batch,
    read_dataset,
)
from .extensions import TopicNote, annotate, copy_to_span, register_extensions, topic_notes
from .loading import TOK2VEC_FILE, load_on_device, load_pipeline
from .pretrained import add_pretrained, choose_encoder
from .shim import current_device, get_model, get_shim, read_context


class TopicMemoryCategorizer(TrainablePipe):
    """Sets `doc.cats` and the extensions. Trained without labels, it sets only the topics.

    Args:
        nlp: The pipeline that it is a part of.
        model: A `spacy_tmn.TMN.v1` model.
        name: The component's name, under which its losses are reported.
        threshold: The probability from which a label applies, in a multi-label model.
        extension_prefix: Goes before the names of the Doc extensions.
        scorer: Scores examples for `nlp.evaluate`.
        settings: `multi_label`, and the other keys of the component's block in the config.
    """

    is_tmn = True

    def __init__(
        self,
        nlp: Language,
        model: ThincModel,
        name: str,
        *,
        threshold: float,
        extension_prefix: str,
        scorer: Callable[..., dict[str, Any]] | None,
        **settings: Any,
    ) -> None:
        register_extensions(extension_prefix)
        shim = get_shim(model)
        self.settings = Recipe(model=shim.spec, **settings)
        shim.multi_label, shim.lang, shim.tokenizer = self.multi_label, str(nlp.lang), nlp.tokenizer
        self.nlp = nlp
        self.vocab = nlp.vocab
        self.model = model
        self.name = name
        self._cfg = {"threshold": threshold}
        self.scorer = scorer
        self.extension_prefix = extension_prefix
        self._guidance: Guidance | None = None
        self._notes: list[TopicNote] | None = None
        self._has_warned = False

    @property
    def cfg(self) -> dict[str, Any]:
        """Holds the threshold. It is not saved, since it would hide the config's."""
        return self._cfg

    @cfg.setter
    def cfg(self, cfg: dict[str, Any]) -> None:
        """Take the threshold that `spacy find-threshold` tries, unless that decides nothing."""
        if not self.multi_label:
            raise TMNError(
                f"'{self.name}' gives each text its best label, so it has no threshold to find. "
                "To abstain on unsure texts, run `spacy-tmn calibrate --precision`."
            )
        if None not in (self.calibration.thresholds or [None]):
            raise TMNError(f"'{self.name}' has a calibrated threshold for each label already.")
        self._cfg = cfg

    @property
    def classifier(self) -> Model:
        """The trained `Model`. There is none before `initialize` or loading."""
        model = get_model(self.model)
        model.threshold = self.cfg["threshold"]
        return model

    @classifier.setter
    def classifier(self, model: Model) -> None:
        get_shim(self.model).install(replace(model, make_docs=None))
        self._guidance = self._notes = None

    def detach(self) -> Model:
        """Copy the `Model` for use on strings, which then reach it as they would in the pipeline.

        The copy shares its weights with the component.
        """
        model, pipes = self.classifier, self.nlp.pipeline
        before = takewhile(lambda item: item[1] is not self, pipes)
        # Any other kind of component might change the Doc.
        upstream = [name for name, pipe in before if not isinstance(pipe, type(self))]
        needs_docs = upstream or not model.reader.own_tokens
        make_docs = DocMaker(self.nlp, upstream) if needs_docs else None
        return replace(model, make_docs=make_docs, max_length=self.nlp.max_length)

    @property
    def labels(self) -> tuple[str, ...]:
        shim = get_shim(self.model)
        return tuple((shim.trained or shim).labels)

    @property
    def label_data(self) -> list[str]:
        return list(self.labels)

    @property
    def multi_label(self) -> bool:
        return self.settings.multi_label

    @property
    def calibration(self) -> Calibration:
        return self.classifier.calibration

    @calibration.setter
    def calibration(self, calibration: Calibration) -> None:
        self.classifier.calibration = calibration

    def add_label(self, label: str) -> int:
        """Add a label before initialisation. Returns 0 if it was there already."""
        if not isinstance(label, str):
            raise TMNError(f"A label must be a string, not {label!r}.")
        if label in self.labels:
            return 0
        shim = get_shim(self.model)
        if shim.trained:
            raise TMNError(
                f"Cannot add the label {label!r} to an initialised component. To go on training "
                "with new labels, use init_from under [initialize], or --init-from."
            )
        shim.labels.append(label)
        return 1

    def predict(self, docs: Iterable[Doc]) -> Outputs:
        """Run the network, without changing the Docs. The logits are not yet calibrated."""
        return self.model.predict(list(docs))

    def set_annotations(self, docs: Iterable[Doc], scores: Outputs) -> None:
        model = self.classifier
        self._notes = self._notes or topic_notes(model)
        annotate(docs, model.decide(scores), self._notes, self.extension_prefix)

    def classify_spans(self, spans: Iterable[Span]) -> list[Doc]:
        """Classify sentences or other spans in one batch, and set their extensions.

        Each also comes back as a Doc of its own, which has the `cats`.
        """
        if self.model.layers:
            raise TMNError("This model reads another component's output. Use nlp.pipe(span texts).")
        spans = list(spans)
        docs = [
            Doc(self.vocab, [t.text for t in s], [bool(t.whitespace_) for t in s]) for s in spans
        ]
        for span, doc in zip(spans, docs, strict=True) if self.classifier.features else ():
            doc.user_data[FEATURES_KEY] = read_features(span.doc)
        self.set_annotations(docs, self.predict(docs))
        for span, doc in zip(spans, docs, strict=True):
            copy_to_span(doc, span, self.extension_prefix)
        return docs

    def get_topics(self, n_words: int = 10) -> list[dict[str, Any]]:
        """List each topic's id, name and most relevant words."""
        return self.classifier.get_topics(n_words)

    def get_ranked_words(self, n_words: int = 10) -> list[list[str]]:
        """List each topic's words by relevance alone, which is what coherence is measured on."""
        return self.classifier.get_ranked_words(n_words)

    def get_topic_shares(self) -> list[float]:
        """List each topic's share of the training texts: a running mean of their mixtures."""
        return self.classifier.network.topic_shares().tolist()

    def set_topic_names(self, names: Mapping[int, str | None]) -> None:
        """Name topics by id. None brings back the default name."""
        model = self.classifier
        for topic, name in names.items():
            if topic not in range(model.n_topics) or not isinstance(name, str | None):
                raise TMNError(
                    f"Cannot name topic {topic!r} {name!r}: the ids are whole numbers from 0 to "
                    f"{model.n_topics - 1}, and names are strings."
                )
        merged = model.topic_names | {int(topic): name for topic, name in names.items()}
        model.topic_names = {topic: name for topic, name in merged.items() if name}
        self._notes = None

    def explain(self, doc: Doc, label: str | None = None) -> Explanation:
        """Share out the score of a label, by default the best, among tokens and topics."""
        if not isinstance(doc, Doc):
            raise TMNError(f"explain takes a Doc, not {type(doc).__name__}: pass nlp(text).")
        return Explanation(**vars(self.classifier.explain_doc(doc, label)))

    def score(self, examples: Iterable[Example], **kwargs: Any) -> dict[str, Any]:
        """Score the component's own labels, on the texts that are not just for another one."""
        if self.scorer is None or not self.labels:
            return {}
        others = {label for labels in self.nlp.pipe_labels.values() for label in labels}
        others -= set(self.labels)
        examples = list(examples)
        own = [eg for eg in examples if not _is_for_others(eg.reference.cats, others)]
        if len(own) < len(examples) and not any(eg.reference.cats for eg in own):
            return {}  # So that the other component's scores stand.
        default = kwargs.get("threshold", self.cfg["threshold"])
        thresholds = self.calibration.fill_thresholds(default, len(self.labels))
        return self.scorer(
            own,
            labels=self.labels,
            multi_label=self.multi_label,
            thresholds=dict(zip(self.labels, thresholds, strict=True)),
        )

    def calibrate(
        self,
        examples: Iterable[Example],
        *,
        precision: float | None = None,
        recall: Mapping[str, float] | None = None,
        label_precision: Mapping[str, float] | None = None,
        log: Callable[[str], None] | None = None,
    ) -> None:
        """Fit the temperature, the weight of the terms, thresholds, novelty and abstention.

        Args:
            examples: Labelled texts that the model was not trained on.
            precision: Abstain so that this share of the labels given is right, as 0.95. By
                default, any target that the model has is kept, and 0 drops it.
            recall, label_precision: Targets for single labels, as {"urgent": 0.95}. They are
                kept and dropped in the same way.
            log: Called with what was fitted.
        """
        model = self.detach().without_cascade()
        model.require_labels("Calibration")
        targets = QualityTargets(precision, recall or {}, label_precision or {})
        self.calibrate_on(classify_examples(model, examples), targets, log or silent)

    def calibrate_on(self, found: Predictions, targets: QualityTargets, log: Log) -> None:
        """Calibrate on the model's predictions for labelled texts."""
        if n_seen := (found.seen & found.labelled).sum():
            warn(f"The model was trained on {n_seen:,} of these texts, which are left out.")
        targets = targets.add_to(QualityTargets.of(self.calibration), self.labels)
        calibrate_on(self.classifier, found, targets, log)
        self._has_warned = False

    def calibrate_checkpoint(self, examples: Sequence[Example], **targets: Any) -> None:
        """Calibrate in the midst of training, which may then go on without a warning."""
        self.calibrate(examples, **targets)
        self._has_warned = True

    def rehearse(self, examples: Iterable[Example], **kwargs: Any) -> None:
        warn(
            f"'{self.name}' does not offer rehearsal, so nlp.rehearse leaves it as it is. To "
            "train on without forgetting, use init_from under [initialize], or --init-from."
        )

    def update(
        self,
        examples: Iterable[Example],
        *,
        drop: float = 0.0,
        sgd: Optimizer | None = None,
        losses: dict[str, float] | None = None,
    ) -> dict[str, float]:
        """Learn from a batch. Its summed losses go to `losses[name]` and `[name + "_topics"]`."""
        examples = list(examples)
        validate_examples(examples, "TopicMemoryCategorizer.update")
        shim, model, guidance = get_shim(self.model), self.classifier, self._guidance
        losses = {} if losses is None else losses
        names = (self.name, f"{self.name}_topics")
        losses.update({name: losses.get(name, 0.0) for name in names})
        docs = [example.predicted for example in examples]
        if not any(map(len, docs)):
            return losses
        if shim.learner is None:
            prior = guidance.teacher_prior if guidance else None
            shim.learner = Learner(model, self.settings, prior)
        texts, targets = read_batch(examples, model, guidance)
        set_dropout_rate(self.model, drop)
        context, send_gradient = read_context(self.model, docs, is_train=True)
        with one_thread():
            shim.learner.learn(texts, targets, np.arange(len(texts)), drop, context)
        send_gradient()
        for name, loss in zip(names, shim.learner.take_losses(), strict=True):
            losses[name] += loss
        if sgd not in (None, False):
            self.finish_update(sgd)
        return losses

    def finish_update(self, sgd: Optimizer) -> None:
        self.model.finish_update(sgd)
        self._notes = None
        if self.calibration != Calibration() and not self._has_warned:
            self._has_warned = True
            warn(
                f"'{self.name}' keeps its calibration, which was fitted before this training. "
                "Call its calibrate(dev_examples) afterwards, or run `spacy-tmn calibrate`."
            )

    @shows(block_parameters(INITIALIZE))
    def initialize(
        self,
        get_examples: Callable[[], Iterable[Example]],
        *,
        nlp: Language | None = None,
        **block: Any,
    ) -> None:
        """Build the vocabulary and the network from all the training examples.

        Args:
            get_examples: Returns the training examples, with and without labels.
            block: The settings under [initialize], which docs/api.md lists.
        """
        nlp = nlp or self.nlp
        get_shim(self.model).tokenizer = nlp.tokenizer
        settings = replace(self.settings, **block, device=current_device())
        old = load_component(settings.init_from, self.name) if settings.init_from else None
        labels = [*self.labels, *(settings.labels or ())]
        settings = replace(settings, labels=labels, saved=old and old.detach())
        settings = add_corpus_facts(settings, find_corpus(nlp))
        data, settings = read_dataset(all_examples(get_examples, nlp), settings, nlp)
        for tok2vec in self.model.layers:
            tok2vec.initialize(X=[next(iter(get_examples())).predicted])
            settings = replace(settings, context_width=tok2vec.get_dim("nO"))
            if old and settings.keep_weights and old.model.layers:
                _copy_weights(old.model.layers[0], tok2vec)
        plan = make_plan(data, choose_encoder(settings, nlp.lang))
        data, plan, encoder = add_pretrained(data, plan, self.vocab, logger.info)
        with one_thread(numpy_too=True):
            run = start_run(data, plan, plan.rows, encoder, log=logger.info)
        self.classifier = run.model
        self._guidance = Guidance.of(data, plan, run)

    def to_bytes(self, *, exclude: Iterable[str] = ()) -> bytes:
        return srsly.msgpack_dumps(self._to_files())

    def from_bytes(self, data: bytes, *, exclude: Iterable[str] = ()) -> "TopicMemoryCategorizer":
        self._load(read_file({"bytes": data}, "bytes", srsly.msgpack_loads))
        return self

    def to_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> None:
        write_folder(Path(path), self._to_files())

    def from_disk(
        self, path: str | Path, *, exclude: Iterable[str] = ()
    ) -> "TopicMemoryCategorizer":
        files = read_folder(Path(path))
        try:
            self._load(files)
        except TMNError as error:
            raise TMNError(f"Cannot load {path}. {error}") from error
        return self

    def _to_files(self) -> Files:
        layers = self.model.layers
        return get_shim(self.model).to_files({TOK2VEC_FILE: layers[0].to_bytes()} if layers else {})

    def _load(self, files: Files) -> None:
        """Read the saved files, and do now what would slow down the first texts."""
        shim = get_shim(self.model)
        shim.from_files(files)
        self._guidance = self._notes = None
        if shim.trained is None:
            return
        for tok2vec in self.model.layers:
            read_file(files, TOK2VEC_FILE, tok2vec.from_bytes)
        if table := torch_network(shim.trained).table:
            table.warm_up()
            shim.trained.warm_up()
            self._notes = topic_notes(shim.trained)


def _is_for_others(cats: Mapping[str, float], others: set[str]) -> bool:
    """Tell whether a text's gold cats say something of the `others`, and of no further label."""
    return bool(cats) and others.issuperset(cats)


def _copy_weights(trained: ThincModel, layer: ThincModel) -> None:
    """Keep a tok2vec layer of the component's own. A listener has no weights."""
    try:
        if any(node.param_names or node.shims for node in trained.walk()):
            layer.from_bytes(trained.to_bytes())
    except ValueError as error:
        raise TMNError(OTHER_ARCHITECTURE) from error


Source = str | Path | Language | TopicMemoryCategorizer
"""A pipeline, its folder or its package's name, or one of its components or that one's folder."""


def find_components(nlp: Language) -> list[TopicMemoryCategorizer]:
    return [pipe for _, pipe in nlp.pipeline if isinstance(pipe, TopicMemoryCategorizer)]


def load_components(source: Source, gpu_id: int | None = None) -> list[TopicMemoryCategorizer]:
    """Load the TMN components that `source` stands for, by default onto Thinc's device."""
    if isinstance(source, TopicMemoryCategorizer):
        return [source]
    name = None
    if not isinstance(source, Language) and (Path(source) / DESCRIPTION_FILE).is_file():
        folder = Path(source).absolute()
        source, name = folder.parent, folder.name
    nlp = load_pipeline(source) if gpu_id is None else load_on_device(source, gpu_id)
    found = [tmn for tmn in find_components(nlp) if name in (None, tmn.name)]
    if not found:
        raise TMNError(
            f"The pipeline has no TMN component, only {nlp.pipe_names}. Give one made by "
            "`spacy-tmn train`, such as OUTDIR/model-best."
        )
    return found


def load_component(
    source: Source, name: str | None = None, gpu_id: int | None = None
) -> TopicMemoryCategorizer:
    """Load the TMN component that `source` stands for. Of several, it is that of this `name`."""
    found = load_components(source, gpu_id)
    named = found if len(found) == 1 else [tmn for tmn in found if tmn.name == name]
    if not named:
        first = found[0].name
        raise TMNError(
            f"The pipeline has several TMN components, {[tmn.name for tmn in found]}. Give the "
            f"folder of one, as in MODEL/{first}, or in Python nlp.get_pipe({first!r})."
        )
    return named[0]


def load_model(source: Source | Model, gpu_id: int | None = None) -> Model:
    """Load the `Model` of a pipeline's TMN component, for use on strings."""
    if isinstance(source, Model):
        return source
    return load_component(source, gpu_id=gpu_id).detach()
