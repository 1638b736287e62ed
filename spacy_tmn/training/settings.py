"""Every setting of a training run, in one object."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import torch

from ..nn.classifier import Classifier, ModelSpec
from ..nn.device import CPU
from .vocabulary import MAX_TOPIC_WORDS, MAX_WORDS


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What the config and the flags say. docs/api.md explains those that are config keys.

    Attributes:
        encoder: The sentence encoder that `teacher` or the model block names, if any.
        saved: The model that `init_from` names.
        has_tok2vec, context_width: Whether the model reads another layer's output, and its
            width once that layer is initialised.
        scaled: Which of `steps`, `batch_size`, `topic_steps` and `self_training_start` the plan
            may fit to the data.
        stops_early: Whether the config has a `patience`, so that dev texts choose the last step.
        folds, precision: As in `TrainOptions`.
        may_fold: Whether `precision` may turn folds on.
        keeps_dev_out: Whether the user has set dev aside. If not, it is a split of our own.
        random_texts: As in `Corpus`.
    """

    # [components.textcat_tmn]
    model: ModelSpec
    multi_label: bool
    topic_weight: float
    label_smoothing: float
    class_weights: Literal["balanced"] | dict[str, float] | None
    topic_steps: int
    self_training_start: int | None

    # [initialize.components.textcat_tmn]
    labels: Sequence[str] | None = None
    embeddings: str | None = None
    keep_weights: bool = True
    min_texts: int | None = None
    max_words: int = MAX_WORDS
    max_topic_words: int = MAX_TOPIC_WORDS
    phrases: bool = False
    keep_case: bool = False
    teacher: str | None = None
    teacher_prompt: str = ""
    teach: bool | None = None
    label_names: Mapping[str, str] | None = None
    use_label_names: bool = False
    label_shares: Mapping[str, float] | None = None
    has_title: bool = False
    boilerplate: Literal["auto", "keep"] = "auto"
    stop_words: Sequence[str] = ()
    use_terms: bool | None = False
    distractor_rate: float = 0.0
    use_doc_tokens: bool = False
    tune_teacher: bool = False
    encoder: str | None = None
    saved: Classifier | None = field(default=None, repr=False)
    has_tok2vec: bool = False
    context_width: int = 0

    # [training], which only `fit` reads. Under spaCy's loop, spaCy does.
    steps: int = 0
    batch_size: int = 128
    max_tokens: int = 4096
    min_labelled: int = 32
    dropout: float = 0.0
    seed: int = 0
    scaled: Collection[str] = ()
    stops_early: bool = False

    # The flags of `spacy-tmn train`.
    device: torch.device = CPU
    folds: int | None = None
    precision: float | None = None
    may_fold: bool = True
    keeps_dev_out: bool = True
    random_texts: Collection[int] = ()

    @property
    def start(self) -> Classifier | None:
        """The model whose weights training goes on from."""
        return self.saved if self.keep_weights else None

    @property
    def saves_tuned_encoder(self) -> bool:
        """Whether the model keeps a tuned encoder. Its network then need not learn all of that."""
        return self.tune_teacher and self.model.sentence is not None
