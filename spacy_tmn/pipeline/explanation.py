"""Why a text got its score for a label."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from rich.console import RenderableType
from spacy.tokens import Doc

from ..display.explanation import explanation_tables
from ..display.html import notebook_html
from ..model.device import to_device, to_host
from ..model.forward import TMNModel, get_shim, read_context
from ..model.sentence_head import SentenceHead
from ..nn.attribution import attribute, is_additive
from ..runtime.attribution import Attribution, Shares, explain_scores
from ..runtime.state import State
from ..runtime.vectors import Floats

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
    model: TMNModel,
    state: State,
    doc: Doc,
    label: str | None,
    topic_names: list[str],
    threshold: float,
) -> Explanation:
    """Explain a label of a Doc, by default the best. `threshold` is the component's."""

    def attribute_direction(direction: Floats) -> Shares:
        head, engine = get_shim(model).sentence_head, get_shim(model).engine
        own = direction * (head.weights[0] if head else 1)
        shares = (
            engine.attribute(doc, outputs.topics[0], own)
            if engine
            else _network_shares(model, doc, own)
        )
        return _add_sentence_shares(shares, head, doc, direction) if head else shares

    outputs = model.predict([doc])
    why = explain_scores(state, doc, outputs, label, attribute_direction, topic_names, threshold)
    return Explanation(**vars(why))


def _network_shares(model: TMNModel, doc: Doc, direction: Floats) -> Shares:
    shim = get_shim(model)
    network, texts = shim.network.eval(), shim.featurizer([doc])
    with torch.no_grad():
        context, _ = read_context(model, [doc], is_train=False)
    found = attribute(
        network,
        texts.sequences(network.device, context),
        texts.bags(network.device),
        to_device(direction, network.device),
    )
    bias, tokens, topics, *matches = to_host(found.bias, found.tokens, found.topics, *found.matches)
    method = "exact, in context" if context is not None else "exact"
    method = method if is_additive(network) else "gradient x input"
    return Shares.of_tokens(len(doc), texts.positions, tokens, matches, topics, float(bias), method)


def _add_sentence_shares(shares: Shares, head: SentenceHead, doc: Doc, direction: Floats) -> Shares:
    """A word gets what the probe loses without it, and an even part of what is then left over."""
    spans = np.array_split(np.arange(len(doc)), min(len(doc), _MAX_SPANS))
    cuts = [doc[: span[0]].text_with_ws + doc[span[-1] + 1 :].text for span in spans]
    of_probe, of_vote = (
        logits @ direction for logits in head.score(head.encode([doc.text, *cuts]))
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
