"""The pipeline component."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
import srsly
from spacy.language import Language
from spacy.pipeline import TrainablePipe
from spacy.tokens import Doc, Span
from spacy.training import Example, validate_examples
from spacy.vocab import Vocab
from thinc.api import Optimizer, set_dropout_rate

from ..errors import TMNError
from ..model.device import to_host
from ..model.forward import Outputs, TMNModel, get_shim
from ..runtime.decisions import Calibration
from ..runtime.files import Files, read_file, read_folder, write_folder
from ..runtime.state import State
from ..runtime.tokens import Tokenizer
from ..training.vocabulary import MAX_TOPIC_WORDS, MAX_WORDS
from .explanation import Explanation, explain
from .extensions import TopicNote, annotate, register_extensions
from .loading import FACTORIES, load_pipeline
from .objective import JointObjective, TrainingSettings
from .prepare import InitSettings, prepare_training
from .serialize import from_files, to_files
from .teaching import Guidance
from .topics import choose_shown_words, list_topics
from .warm_start import SavedModel


class TopicMemoryCategorizer(TrainablePipe):
    """Sets `doc.cats`, `doc._.topics`, `doc._.topic_words`, `doc._.predicted_labels` and
    `doc._.novelty`. Trained without labels, it sets only the topics.

    Args:
        vocab: The pipeline's vocabulary.
        model: A `spacy_tmn.TMN.v1` model.
        name: The component's name, under which its losses are reported.
        multi_label: Whether a text can have any number of labels, and not exactly one.
        settings: The losses' weights and schedule.
        threshold: The probability from which a label applies, in a multi-label model.
        extension_prefix: Goes before the names of the Doc extensions.
        scorer: Scores examples for `nlp.evaluate`.
        tokenizer: The pipeline's. Without it, HTML tags in a text are read as words.
    """

    def __init__(
        self,
        vocab: Vocab,
        model: TMNModel,
        name: str,
        *,
        multi_label: bool,
        settings: TrainingSettings,
        threshold: float,
        extension_prefix: str,
        scorer: Callable[..., dict[str, Any]] | None,
        tokenizer: Tokenizer | None = None,
    ) -> None:
        register_extensions(extension_prefix)
        get_shim(model).tokenizer = tokenizer
        get_shim(model).multi_label = multi_label
        self.vocab = vocab
        self.model = model
        self.name = name
        self.cfg = {"threshold": threshold}  # Where `spacy find-threshold` looks. Never saved.
        self.scorer = scorer
        self.extension_prefix = extension_prefix
        self._settings = settings
        self._reset(State(multi_label))

    def _reset(self, state: State, guidance: Guidance | None = None) -> None:
        self.state = state
        self._objective: JointObjective | None = None
        self._guidance = guidance or Guidance()
        self._chosen_at = -1
        self._notes: list[TopicNote] | None = None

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
        if get_shim(self.model).is_ready:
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
        return list_topics(self.model, self._settled_state(), n_words)

    def get_ranked_words(self, n_words: int = 10) -> list[list[str]]:
        """Each topic's words by relevance alone, which is what coherence is measured on.

        `get_topics` prefers words that occur together, and so would flatter that score.
        """
        topics = list_topics(self.model, State(self.multi_label), n_words)
        return [topic["words"] for topic in topics]

    def _settled_state(self) -> State:
        """The state, with the topics' words chosen for the weights as they are now."""
        if self._guidance.incidence is not None and self._chosen_at != self.state.steps:
            self.state.shown_words = choose_shown_words(self.model, self._guidance.incidence)
            self._chosen_at = self.state.steps
        return self.state

    def get_topic_shares(self) -> list[float]:
        """Each topic's share of the training texts: a running mean of their mixtures."""
        return get_shim(self.model).network.topics.mean_mixture.tolist()

    def set_topic_names(self, names: Mapping[int, str | None]) -> None:
        """Name topics by id. None brings back the default name."""
        n_topics = get_shim(self.model).network.sizes.n_topics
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
        return explain(self.model, self.state, doc, label, names, self.cfg["threshold"])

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
        joint = get_shim(self.model).network.joint
        losses = {} if losses is None else losses
        losses.setdefault(self.name, 0.0)
        losses.setdefault(f"{self.name}_topics", 0.0)
        if not any(len(example.predicted) for example in examples):
            return losses
        if self._objective is None:
            self._objective = JointObjective(self._settings, self.state, self._guidance)
        examples += self._guidance.draw(len(examples))
        batch = self._objective.make_batch(examples, self.state.steps, joint=joint)
        set_dropout_rate(self.model, drop)
        outputs, backprop = self.model.begin_update(batch)
        loss, summed = self._objective.get_loss(examples, batch, outputs)
        backprop(loss)
        # Last, since it waits for a GPU to finish.
        label_loss, topic_loss = map(float, to_host(summed, outputs.topic_loss))
        if not math.isfinite(label_loss + topic_loss):
            raise TMNError(
                f"The loss of '{self.name}' turned NaN or infinite at step {self.state.steps}. "
                "Lower [training.optimizer] learn_rate, and check the vectors for NaN."
            )
        if sgd not in (None, False):
            self.finish_update(sgd)
        losses[self.name] += label_loss
        losses[f"{self.name}_topics"] += topic_loss
        return losses

    def finish_update(self, sgd: Optimizer) -> None:
        self.model.finish_update(sgd)
        self.state.steps += 1
        self.state.calibration = Calibration()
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
        """
        old = None if init_from is None else find_component(load_pipeline(init_from), self.name)
        sizes = {"min_texts": min_texts, "max_words": max_words, "max_topic_words": max_topic_words}
        settings = InitSettings(
            labels=[*self.labels, *(labels or [])],
            multi_label=self.multi_label,
            embeddings=embeddings,
            saved=None if old is None else SavedModel(old.model, old.state, old.vocab),
            vocabulary=sizes | {"phrases": phrases},
            keep_case=keep_case,
            keep_weights=keep_weights,
            teacher=teacher,
            label_names=label_names or {},
            use_label_names=use_label_names,
        )
        self._reset(*prepare_training(self.model, self.vocab, get_examples, nlp, settings))

    def to_bytes(self, *, exclude: Iterable[str] = ()) -> bytes:
        return srsly.msgpack_dumps(to_files(self.model, self._settled_state()))

    def from_bytes(self, data: bytes, *, exclude: Iterable[str] = ()) -> "TopicMemoryCategorizer":
        files = read_file({"bytes": data}, "bytes", srsly.msgpack_loads)
        self._load(files)
        return self

    def to_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> None:
        write_folder(Path(path), to_files(self.model, self._settled_state()))

    def from_disk(
        self, path: str | Path, *, exclude: Iterable[str] = ()
    ) -> "TopicMemoryCategorizer":
        files = read_folder(Path(path))
        try:
            self._load(files)
        except TMNError as error:
            raise TMNError(f"Cannot load {path}. {error}") from error
        return self

    def _load(self, files: Files) -> None:
        """Read the saved files, and do now what would slow down the first texts."""
        self._reset(from_files(self.model, files, multi_label=self.multi_label))
        if self.state.is_initialized and (engine := get_shim(self.model).engine):
            engine.warm_up_docs(self.vocab)
            self._topic_notes()


def find_component(nlp: Language, name: str | None = None) -> TopicMemoryCategorizer:
    """The pipeline's TMN component: the one called `name` if there is one, else the first."""
    found = [key for key in nlp.pipe_names if nlp.get_pipe_meta(key).factory in FACTORIES]
    if not found:
        raise TMNError(
            f"The pipeline has no TMN component, only {nlp.pipe_names}. Give one made by "
            "`spacy-tmn train`, such as OUTDIR/model-best."
        )
    return cast(TopicMemoryCategorizer, nlp.get_pipe(name if name in found else found[0]))
