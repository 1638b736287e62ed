"""The factories `textcat_tmn` and `textcat_tmn_multilabel`."""

from collections.abc import Callable
from typing import Any

from spacy.language import Language
from thinc.api import Model

from ..errors import warn
from ..model import architectures  # noqa: F401 (registers them)
from . import scorer as _scorer  # noqa: F401 (registers it)
from .component import TopicMemoryCategorizer
from .objective import ClassWeights, TrainingSettings

_DEFAULTS = {
    "model": {
        "@architectures": "spacy_tmn.TMN.v1",
        "embed": {"@architectures": "spacy_tmn.WordEmbedding.v1"},
        "topics": {"@architectures": "spacy_tmn.EmbeddedTopics.v1"},
        "memory": {"@architectures": "spacy_tmn.DotMemory.v1"},
        "encoder": {"@architectures": "spacy_tmn.CNN.v1"},
    },
    "topic_weight": 0.5,
    "class_weights": None,
    "topic_steps": 0,
    "self_training_start": 200,
    "threshold": 0.5,
    "extension_prefix": "",
    "scorer": {"@scorers": "spacy_tmn.scorer.v1"},
}
_SCORES = dict.fromkeys(
    [
        "cats_score",
        "cats_score_desc",
        "cats_accuracy",
        "cats_micro_p",
        "cats_micro_r",
        "cats_micro_f",
        "cats_macro_p",
        "cats_macro_r",
        "cats_macro_f",
        "cats_macro_auc",
        "cats_f_per_type",
    ]
)
_ASSIGNS = ["doc.cats", "doc._.topics", "doc._.topic_words", "doc._.predicted_labels"]


def _register(factory: str, *, multi_label: bool) -> Callable[..., TopicMemoryCategorizer]:
    @Language.factory(
        factory,
        assigns=_ASSIGNS,
        default_config=_DEFAULTS | {"label_smoothing": 0.02 if multi_label else 0.2},
        default_score_weights=_SCORES | {"cats_micro_f" if multi_label else "cats_accuracy": 1.0},
    )
    def make(
        nlp: Language,
        name: str,
        model: Model,
        topic_weight: float,
        label_smoothing: float,
        class_weights: ClassWeights,
        topic_steps: int,
        self_training_start: int | None,
        threshold: float,
        extension_prefix: str,
        scorer: Callable[..., dict[str, Any]] | None,
    ) -> TopicMemoryCategorizer:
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
            multi_label=multi_label,
            settings=TrainingSettings(
                topic_weight, label_smoothing, class_weights, topic_steps, self_training_start
            ),
            threshold=threshold,
            extension_prefix=extension_prefix,
            scorer=scorer,
        )

    return make


make_textcat_tmn = _register("textcat_tmn", multi_label=False)
make_textcat_tmn_multilabel = _register("textcat_tmn_multilabel", multi_label=True)
