"""What the factories `textcat_tmn` and `textcat_tmn_multilabel` build."""

from collections.abc import Callable
from typing import Any

from spacy.language import Language

from ..errors import warn
from ..model.forward import TMNModel
from .component import TopicMemoryCategorizer
from .objective import TrainingSettings


def make_component(
    nlp: Language,
    name: str,
    model: TMNModel,
    *,
    multi_label: bool,
    threshold: float,
    extension_prefix: str,
    scorer: Callable[..., dict[str, Any]] | None,
    **settings: Any,
) -> TopicMemoryCategorizer:
    """Build the component for a pipeline. `settings` are the fields of `TrainingSettings`."""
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
        settings=TrainingSettings(**settings),
        threshold=threshold,
        extension_prefix=extension_prefix,
        scorer=scorer,
        tokenizer=nlp.tokenizer,
    )
