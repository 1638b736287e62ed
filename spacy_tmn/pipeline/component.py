"""The pipeline component."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, cast

import numpy as np
import srsly
from spacy.language import Language
from spacy.pipeline import TrainablePipe
from spacy.tokens import Doc, Span
from spacy.training import Example, validate_examples
from spacy.util import logger
from spacy.vocab import Vocab
from thinc.api import Model, Optimizer, set_dropout_rate

from ..errors import TMNError, warn
from ..nn.classifier import Classifier
from ..nn.device import one_thread
from ..runtime.decisions import Calibration, Outputs
from ..runtime.files import Files, read_file, read_folder, write_folder
from ..runtime.state import State
from ..runtime.tokens import Tokenizer
from ..training.fit import start_run
from ..training.initialize import OTHER_ARCHITECTURE
from ..training.plan import make_plan
from ..training.settings import Settings
from ..training.step import Learner
from ..training.vocabulary import MAX_TOPIC_WORDS, MAX_WORDS
from .examples import Guidance, all_examples, read_batch, read_dataset
from .explanation import Explanation, explain
from .extensions import TopicNote, annotate, register_extensions
from .loading import FACTORIES, TOK2VEC_FILE, load_pipeline
from .pretrained import add_pretrained, choose_encoder
from .shim import get_shim, read_context, thinc_device


class TopicMemoryCategorizer(TrainablePipe):
    """Sets `doc.cats`, `doc._.topics`, `doc._.topic_words`, `doc._.predicted_labels`,
    `doc._.predicted_parent` and `doc._.novelty`. Trained without labels, it sets only the topics.

    Args:
        vocab: The pipeline's vocabulary.
        model: A `spacy_tmn.TMN.v1` model.
        name: The component's name, under which its losses are reported.
        settings: Those of the component's block in the config.
        threshold: The probability from which a label applies, in a multi-label model.
        extension_prefix: Goes before the names of the Doc extensions.
        scorer: Scores examples for `nlp.evaluate`.
        tokenizer: The pipeline's. Without it, HTML tags in a text are read as words.
    """

    def __init__(
        self,
        vocab: Vocab,
        model: Model,
        name: str,
        *,
        settings: Settings,
        threshold: float,
        extension_prefix: str,
        scorer: Callable[..., dict[str, Any]] | None,
        tokenizer: Tokenizer | None = None,
    ) -> None:
        register_extensions(extension_prefix)
        get_shim(model).tokenizer = tokenizer
        get_shim(model).state = State(settings.multi_label)
        self.vocab = vocab
        self.model = model
        self.name = name
        self.cfg = {"threshold": threshold}  # Where `spacy find-threshold` looks. Never saved.
        self.scorer = scorer
        self.extension_prefix = extension_prefix
        self.settings = settings
        self._guidance: Guidance | None = None
        self._notes: list[TopicNote] | None = None

    @property
    def classifier(self) -> Classifier:
        """The trained model. There is none before `initialize` or loading."""
        return get_shim(self.model).classifier

    @classifier.setter
    def classifier(self, classifier: Classifier) -> None:
        get_shim(self.model).install(classifier)
        self._guidance = self._notes = None

    @property
    def state(self) -> State:
        return get_shim(self.model).state

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(self.state.labels)

    @property
    def label_data(self) -> list[str]:
        return list(self.state.labels)

    @property
    def multi_label(self) -> bool:
        return self.state.multi_label

    @property
    def calibration(self) -> Calibration:
        """Saved with the component. More training clears it."""
        return self.state.calibration

    @calibration.setter
    def calibration(self, calibration: Calibration) -> None:
        self.state.calibration = calibration

    def add_label(self, label: str) -> int:
        """Add a label before initialisation. Returns 0 if it was there already."""
        if not isinstance(label, str):
            raise TMNError(f"A label must be a string, not {label!r}.")
        if label in self.state.labels:
            return 0
        if self.state.is_initialized:
            raise TMNError(
                f"Cannot add the label {label!r} to an initialised component. To go on training "
                "with new labels, use init_from under [initialize], or --init-from."
            )
        self.state.labels.append(label)
        return 1

    def predict(self, docs: Iterable[Doc]) -> Outputs:
        """Run the network, without changing the Docs. The logits are not yet calibrated."""
        return self.model.predict(list(docs))

    def get_probabilities(self, outputs: Outputs) -> np.ndarray:
        """The (texts, labels) values of `doc.cats`."""
        return self.state.get_probabilities(outputs.logits, outputs.has_words)

    def set_annotations(self, docs: Iterable[Doc], scores: Outputs) -> None:
        annotate(
            docs,
            scores,
            self.state,
            self.cfg["threshold"],
            self._topic_notes(),
            self.extension_prefix,
        )

    def classify_spans(self, spans: Iterable[Span]) -> list[Doc]:
        """Classify sentences or other spans in one batch. Each comes back as a Doc of its own."""
        if self.model.layers:
            raise TMNError("This model reads another component's output. Use nlp.pipe(span texts).")
        docs = [
            Doc(self.vocab, [t.text for t in s], [bool(t.whitespace_) for t in s]) for s in spans
        ]
        self.set_annotations(docs, self.predict(docs))
        return docs

    def get_topics(self, n_words: int = 10) -> list[dict[str, Any]]:
        """Each topic's id, name and most relevant words."""
        if n_words < 1:
            raise TMNError(f"n_words must be 1 or more, not {n_words}.")
        return self.classifier.list_topics(n_words)

    def get_ranked_words(self, n_words: int = 10) -> list[list[str]]:
        """Each topic's words by relevance alone, which is what coherence is measured on.

        `get_topics` prefers words that occur together, and so would flatter that score.
        """
        words, ranked = self.classifier.lexicon.topic_words, self.classifier.rank_words(n_words)
        return [[words[word] for word in topic[:n_words]] for topic in ranked.tolist()]

    def get_topic_shares(self) -> list[float]:
        """Each topic's share of the training texts: a running mean of their mixtures."""
        return self.classifier.network.topics.mean_mixture.tolist()

    def set_topic_names(self, names: Mapping[int, str | None]) -> None:
        """Name topics by id. None brings back the default name."""
        n_topics = self.classifier.network.sizes.n_topics
        for topic, name in names.items():
            if topic not in range(n_topics) or not isinstance(name, str | None):
                raise TMNError(
                    f"Cannot name topic {topic!r} {name!r}: the ids are whole numbers from 0 to "
                    f"{n_topics - 1}, and names are strings."
                )
        merged = self.state.topic_names | {int(topic): name for topic, name in names.items()}
        self.state.topic_names = {topic: name for topic, name in merged.items() if name}
        self._notes = None

    def _topic_notes(self) -> list[TopicNote]:
        if self._notes is None:
            self._notes = [(t["topic"], t["name"], tuple(t["words"])) for t in self.get_topics()]
        return self._notes

    def explain(self, doc: Doc, label: str | None = None) -> Explanation:
        """Share out the score of a label (by default the best) among tokens and topics."""
        if not isinstance(doc, Doc):
            raise TMNError(f"explain takes a Doc, not {type(doc).__name__}: pass nlp(text).")
        self.require_labels("An explanation")
        names = [name for _, name, _ in self._topic_notes()]
        return explain(self.model, doc, label, names, self.cfg["threshold"])

    def require_labels(self, purpose: str) -> None:
        """Refuse what a model of topics alone cannot give. `purpose` starts the message."""
        if self.state.is_initialized and not self.labels:
            raise TMNError(
                f"{purpose} needs a model with labels, and this one has only topics. Label some "
                "rows (`spacy-tmn suggest` picks them), and train again with --init-from."
            )

    def score(self, examples: Iterable[Example], **kwargs: Any) -> dict[str, Any]:
        if self.scorer is None or not self.labels:
            return {}
        default = kwargs.get("threshold", self.cfg["threshold"])
        thresholds = self.calibration.thresholds or [default] * len(self.labels)
        return self.scorer(
            examples,
            labels=self.labels,
            multi_label=self.multi_label,
            thresholds=dict(zip(self.labels, thresholds, strict=True)),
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
        shim, classifier, guidance = get_shim(self.model), self.classifier, self._guidance
        losses = {} if losses is None else losses
        names = (self.name, f"{self.name}_topics")
        losses.update({name: losses.get(name, 0.0) for name in names})
        docs = [example.predicted for example in examples]
        if not any(map(len, docs)):
            return losses
        if shim.learner is None:
            shim.learner = Learner(
                classifier, self.settings, guidance.taught_prior if guidance else None
            )
        texts, targets = read_batch(examples, classifier, guidance)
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

    def initialize(
        self,
        get_examples: Callable[[], Iterable[Example]],
        *,
        nlp: Language | None = None,
        labels: Sequence[str] | None = None,
        embeddings: str | None = None,
        init_from: str | Path | None = None,
        min_texts: int | None = None,
        max_words: int = MAX_WORDS,
        max_topic_words: int = MAX_TOPIC_WORDS,
        phrases: bool = False,
        keep_case: bool = False,
        teacher: str | None = None,
        label_names: Mapping[str, str] | None = None,
        use_label_names: bool = False,
        keep_weights: bool = True,
        teacher_prompt: str = "",
        teach: bool | None = None,
        label_shares: Mapping[str, float] | None = None,
        has_title: bool = False,
        boilerplate: Literal["auto", "keep"] = "auto",
        stop_words: Sequence[str] = (),
        use_terms: bool | None = False,
        distractor_rate: float = 0.0,
        use_doc_tokens: bool = False,
        tune_teacher: bool = False,
    ) -> None:
        """Build the vocabulary and the network from all the training examples.

        Args:
            get_examples: Returns the training examples, with and without labels.
            nlp: The pipeline that the component is part of.
            labels: Labels to put first. Others in the examples are added.
            embeddings: The name of the frozen word vectors, "auto" or "none". By default
                the pipeline's own, or else vectors fitted on the examples.
            init_from: A saved pipeline to go on from.
            min_texts, max_words, max_topic_words, phrases: See `VocabularyRules`.
            keep_case: Read "US" and "us" as two words. With `init_from`, as that model does.
            teacher: The sentence encoder that helps in training, or "none". "auto" is the one
                behind the embeddings, where it helps.
            label_names: Labels with their descriptions, which may be empty. They need no rows.
            use_label_names: Learn from the labels' names even without `label_names`.
            keep_weights: If false, `init_from` gives only its word vectors.
            teacher_prompt: Goes before each text that the teacher reads, such as "query: ".
            teach: Whether the teacher gives soft labels. By default, as `teacher` says.
            label_shares: How common some or all of the labels are thought to be.
            has_title: Whether each text's first line is its title.
            boilerplate: "auto" leaves greetings, footers, quotes and logs out of the network.
            stop_words: More words that are never topic words.
            use_terms: Add the scores of a linear model on the TF-IDF of words and their pairs.
                None leaves it out for thousands of short texts, which gain nothing by it.
            distractor_rate: How many copies amid random words a batch gets for each text. They
                make the model robust to greetings and footers that it has never seen.
            use_doc_tokens: Read the Doc's tokens, even where our own quicker rule could cut words.
            tune_teacher: Fine-tune the sentence encoder on the labels first.
        """
        shim, old = get_shim(self.model), self.load_start(init_from)
        shim.tokenizer = nlp.tokenizer if nlp else shim.tokenizer
        settings = replace(
            self.settings,
            labels=[*self.labels, *(labels or [])],
            embeddings=embeddings,
            saved=old and old.classifier,
            min_texts=min_texts,
            max_words=max_words,
            max_topic_words=max_topic_words,
            phrases=phrases,
            keep_case=keep_case,
            teacher=teacher,
            label_names=label_names,
            use_label_names=use_label_names,
            keep_weights=keep_weights,
            teacher_prompt=teacher_prompt,
            teach=teach,
            label_shares=label_shares,
            has_title=has_title,
            boilerplate=boilerplate,
            stop_words=stop_words,
            use_terms=use_terms,
            distractor_rate=distractor_rate,
            use_doc_tokens=use_doc_tokens,
            tune_teacher=tune_teacher,
            has_tok2vec=bool(self.model.layers),
            device=thinc_device(),
        )
        data = read_dataset(all_examples(get_examples, nlp), settings, self.vocab, shim.tokenizer)
        for tok2vec in self.model.layers:
            tok2vec.initialize(X=[next(iter(get_examples())).predicted])
            settings = replace(settings, context_width=tok2vec.get_dim("nO"))
            if old and keep_weights and old.model.layers:
                _copy_weights(old.model.layers[0], tok2vec)
        plan = make_plan(data, choose_encoder(settings, self.vocab.lang))
        data, plan, encoder = add_pretrained(data, plan, self.vocab, logger.info)
        with one_thread(numpy_too=True):
            run = start_run(data, plan, plan.rows, encoder, log=logger.info)
        self.classifier = run.classifier
        self._guidance = Guidance.of(data, run)

    def load_start(self, init_from: str | Path | None) -> "TopicMemoryCategorizer | None":
        """The component of a saved pipeline that this one is to go on from."""
        return None if init_from is None else find_component(load_pipeline(init_from), self.name)

    def to_bytes(self, *, exclude: Iterable[str] = ()) -> bytes:
        return srsly.msgpack_dumps(self._to_files())

    def from_bytes(self, data: bytes, *, exclude: Iterable[str] = ()) -> "TopicMemoryCategorizer":
        files = read_file({"bytes": data}, "bytes", srsly.msgpack_loads)
        self._load(files)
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
        get_shim(self.model).from_files(files)
        self._guidance = self._notes = None
        if self.state.multi_label != self.settings.multi_label:
            raise TMNError("It was saved by the other of textcat_tmn and textcat_tmn_multilabel.")
        if not self.state.is_initialized:
            return
        for tok2vec in self.model.layers:
            read_file(files, TOK2VEC_FILE, tok2vec.from_bytes)
        if engine := self.classifier.engine:
            engine.warm_up_docs(self.vocab)
            self._topic_notes()


def _copy_weights(trained: Model, layer: Model) -> None:
    """Keep a tok2vec layer of the component's own. A listener has no weights."""
    try:
        if any(node.param_names or node.shims for node in trained.walk()):
            layer.from_bytes(trained.to_bytes())
    except ValueError as error:
        raise TMNError(OTHER_ARCHITECTURE) from error


def find_component(nlp: Language, name: str | None = None) -> TopicMemoryCategorizer:
    """The pipeline's TMN component: the one called `name` if there is one, else the first."""
    found = [key for key in nlp.pipe_names if nlp.get_pipe_meta(key).factory in FACTORIES]
    if not found:
        raise TMNError(
            f"The pipeline has no TMN component, only {nlp.pipe_names}. Give one made by "
            "`spacy-tmn train`, such as OUTDIR/model-best."
        )
    return cast(TopicMemoryCategorizer, nlp.get_pipe(name if name in found else found[0]))


def make_component(
    nlp: Language,
    name: str,
    model: Model,
    *,
    multi_label: bool,
    threshold: float,
    extension_prefix: str,
    scorer: Callable[..., dict[str, Any]] | None,
    **settings: Any,
) -> TopicMemoryCategorizer:
    """Build the component for a pipeline. `settings` are the keys of `Settings`."""
    for other, pipe in nlp.components:
        if other != name and getattr(pipe, "extension_prefix", None) == extension_prefix:
            warn(
                f"'{name}' and '{other}' set the same Doc extensions, so the later one hides "
                "the other's. Give one of them an extension_prefix in its config."
            )
    return TopicMemoryCategorizer(
        nlp.vocab,
        model,
        name,
        settings=Settings(model=get_shim(model).spec, multi_label=multi_label, **settings),
        threshold=threshold,
        extension_prefix=extension_prefix,
        scorer=scorer,
        tokenizer=nlp.tokenizer,
    )
