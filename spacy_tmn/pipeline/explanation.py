"""Why a text got its score for a label."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from rich.console import RenderableType
from spacy.tokens import Doc
from thinc.api import Model

from ..display.explanation import explanation_tables
from ..display.html import notebook_html
from ..nn.attribution import attribute, is_additive
from ..nn.classifier import Classifier
from ..nn.device import to_device, to_host
from ..runtime.attribution import Attribution, Shares, explain_scores
from ..runtime.vectors import Floats
from .shim import get_shim, read_context

_MAX_SPANS = 16
"""For how many parts of a text a sentence encoder is run without that part."""


@dataclass(frozen=True)
class Explanation(Attribution):
    """An `Attribution` that shows itself in a notebook, and through `rich.print`."""

    def _repr_html_(self) -> str:
        return notebook_html(self)

    def __rich__(self) -> RenderableType:
        return explanation_tables(self)


def explain(
    model: Model,
    doc: Doc,
    label: str | None,
    topic_names: list[str],
    threshold: float,
) -> Explanation:
    """Explain a label of a Doc, by default the best. `threshold` is the component's."""

    classifier = get_shim(model).classifier

    def attribute_direction(direction: Floats) -> Shares:
        head, engine = classifier.head, classifier.engine
        own = direction * (head.weights[0] if head else 1)
        shares = (
            engine.attribute(doc, outputs.topics[0], own)
            if engine
            else _network_shares(model, doc, own)
        )
        return _add_sentence_shares(shares, classifier, doc, direction) if head else shares

    outputs = model.predict([doc])
    why = explain_scores(
        classifier.state, doc, outputs, label, attribute_direction, topic_names, threshold
    )
    return Explanation(**vars(why))


def _network_shares(model: Model, doc: Doc, direction: Floats) -> Shares:
    classifier = get_shim(model).classifier
    network, texts = classifier.network.eval(), classifier.read([doc])
    with torch.no_grad():
        context, _ = read_context(model, [doc], is_train=False)
    found = attribute(
        network,
        texts.sequences(context),
        texts.bags(),
        to_device(direction, network.device),
    )
    bias, tokens, topics, *matches = to_host(found.bias, found.tokens, found.topics, *found.matches)
    method = "exact, in context" if context is not None else "exact"
    method = method if is_additive(network) else "gradient x input"
    shares = Shares.of_tokens(
        len(doc), texts.positions, tokens, matches, topics, float(bias), method
    )
    if classifier.terms is None:
        return shares
    return shares.plus(classifier.terms.attribute(doc, classifier.lexicon.normalizer, direction))


def _add_sentence_shares(
    shares: Shares, classifier: Classifier, doc: Doc, direction: Floats
) -> Shares:
    """A word gets what the probe loses without it, and an even part of what is then left over."""
    head = classifier.head
    assert head is not None
    spans = np.array_split(np.arange(len(doc)), min(len(doc), _MAX_SPANS))
    cuts = [doc[: span[0]].text_with_ws + doc[span[-1] + 1 :].text for span in spans]
    of_probe, of_vote = (
        logits @ direction for logits in head.score(classifier.encode([doc.text, *cuts]))
    )
    bias = head.weights[1] * head.probe.bias @ direction
    sizes = [len(span) for span in spans]
    losses = np.repeat((of_probe[0] - of_probe[1:]) / sizes, sizes)
    losses += (of_probe[0] - bias - losses.sum()) / len(doc)
    return replace(
        shares,
        tokens=shares.tokens + losses,
        bias=shares.bias + float(bias),
        vote=float(of_vote[0]),
        method="occlusion" if shares.method == "exact" else shares.method,
    )
