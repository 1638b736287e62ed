"""The entry points of spacy_tmn, which spaCy loads into every pipeline of the environment.

So this module only registers names. The package itself, which adds Doc extensions when it is
imported, loads once one of them is used.
"""

import importlib
from collections.abc import Callable
from typing import Any

from spacy.language import Language
from spacy.util import registry
from thinc.api import Model

from spacy_tmn_settings import COMPONENT, block_parameters, shows

REGISTERED = {
    "architectures": [
        *("TMN", "WordEmbedding", "EmbeddedTopics", "PaperTopics", "DotMemory", "PaperMemory"),
        *("NoMemory", "TopicFeatures", "TopicEnrichedWords", "CNN", "LSTM", "SentenceEncoder"),
    ],
    "batchers": ["batcher"],
    "callbacks": ["calibrate"],
    "loggers": ["ConsoleLogger"],
    "readers": ["Corpus", "read_label_names", "read_label_shares", "read_words"],
    "scorers": ["scorer"],
}
"""What the package registers, each as "spacy_tmn.NAME.v1"."""
_DEFAULTS: dict[str, Any] = {
    "model": {
        "@architectures": "spacy_tmn.TMN.v1",
        "embed": {"@architectures": "spacy_tmn.WordEmbedding.v1"},
        "topics": {"@architectures": "spacy_tmn.EmbeddedTopics.v1"},
        "memory": {"@architectures": "spacy_tmn.DotMemory.v1"},
        "encoder": {"@architectures": "spacy_tmn.CNN.v1"},
    },
    **{parameter.name: parameter.default for parameter in block_parameters(COMPONENT)},
    "threshold": 0.5,
    "extension_prefix": "",
    "scorer": {"@scorers": "spacy_tmn.scorer.v1"},
}
_SCORES = dict.fromkeys(
    [
        "cats_score",
        "cats_score_desc",
        "cats_accuracy",
        "cats_accuracy_interval",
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
_ASSIGNS = [
    "doc.cats",
    "doc._.topics",
    "doc._.topic_words",
    "doc._.predicted_labels",
    "doc._.novelty",
    "doc._.predicted_parent",
]


class _Deferred:
    """Stands in for a registered function until the package is imported, which replaces it."""

    def __init__(self, kind: str, name: str) -> None:
        self.kind = kind
        self.name = name

    @property
    def __wrapped__(self) -> Callable[..., Any]:
        """The real function, whose signature a config is checked against."""
        importlib.import_module("spacy_tmn")
        return getattr(registry, self.kind).get(self.name)

    def __getattr__(self, name: str) -> Any:
        if name in ("__name__", "__annotations__"):
            return getattr(self.__wrapped__, name)
        raise AttributeError(name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.__wrapped__(*args, **kwargs)


def _defer_registered() -> None:
    for kind, names in REGISTERED.items():
        for name in (f"spacy_tmn.{name}.v1" for name in names):
            if name not in getattr(registry, kind):
                getattr(registry, kind).register(name, func=_Deferred(kind, name))


@registry.tokenizers("spacy_tmn.LanguageTokenizer.v1")
def make_language_tokenizer() -> Callable[[Language], Any]:
    """spaCy's default tokenizer for the language, so that a complete config suits any `lang`."""

    def create(nlp: Language) -> Any:
        block = {"tokenizer": nlp.default_config["nlp"]["tokenizer"]}
        return registry.resolve(block)["tokenizer"](nlp)

    return create


def _register(factory: str, *, multi_label: bool) -> Callable[..., Any]:
    @Language.factory(
        factory,
        assigns=_ASSIGNS,
        default_config=_DEFAULTS | ({"label_smoothing": 0.02} if multi_label else {}),
        default_score_weights=_SCORES | {"cats_micro_f" if multi_label else "cats_accuracy": 1.0},
    )
    @shows(block_parameters(COMPONENT))
    def make(
        nlp: Language,
        name: str,
        model: Model,
        threshold: float,
        extension_prefix: str,
        scorer: Callable[..., dict[str, Any]] | None,
        **settings: Any,
    ) -> Any:
        return importlib.import_module("spacy_tmn").TopicMemoryCategorizer(
            nlp,
            model,
            name,
            threshold=threshold,
            extension_prefix=extension_prefix,
            scorer=scorer,
            multi_label=multi_label,
            **settings,
        )

    return make


_defer_registered()
make_textcat_tmn = _register("textcat_tmn", multi_label=False)
make_textcat_tmn_multilabel = _register("textcat_tmn_multilabel", multi_label=True)
