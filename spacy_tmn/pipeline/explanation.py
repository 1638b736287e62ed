"""Why a text got its score for a label."""

from dataclasses import dataclass

import numpy as np
import torch
from rich.console import RenderableType
from spacy.tokens import Doc

from ..display.explanation import explanation_tables
from ..display.html import notebook_html
from ..model.device import to_device, to_host
from ..model.forward import TMNModel, get_shim, read_context
from ..nn.attribution import attribute, is_additive
from ..runtime.attribution import Attribution


@dataclass(frozen=True)
class Explanation(Attribution):
    """An `Attribution` that shows itself in a notebook, and through `rich.print`."""

    def _repr_html_(self) -> str:
        return notebook_html(self)

    def __rich__(self) -> RenderableType:
        return explanation_tables(self)


def explain(
    model: TMNModel,
    doc: Doc,
    *,
    labels: list[str],
    label: str,
    probs: np.ndarray,
    theta: np.ndarray,
    topic_names: list[str],
    temperature: float,
    multi_label: bool,
) -> Explanation:
    shim = get_shim(model)
    network = shim.network.eval()
    column = labels.index(label)
    direction = np.eye(1, len(labels), column, dtype=np.float32)[0]
    if not multi_label:
        direction -= 1 / len(labels)
    texts = shim.featurizer([doc])
    token_shares, hops = np.zeros(len(doc)), np.zeros((0, len(doc), len(theta)))
    if len(texts.rows):
        with torch.no_grad():
            context, _ = read_context(model, [doc], is_train=False)
        shares = attribute(
            network,
            texts.sequences(network.device, context),
            texts.bags(network.device),
            to_device(direction / temperature, network.device),
        )
        logit, bias, of_tokens, topic_shares, *matches = to_host(
            shares.score, shares.bias, shares.tokens, shares.topics, *shares.matches
        )
        np.add.at(token_shares, texts.positions, of_tokens)
        hops = np.zeros((len(matches), len(doc), len(theta)))
        for hop, match in zip(hops, matches, strict=True):
            hop[texts.positions] = match
        method = "exact, in context" if context is not None else "exact"
        method = method if is_additive(network) else "gradient x input"
    else:
        logit = bias = direction @ np.log(probs / (1 - probs) if multi_label else probs)
        topic_shares, method = np.zeros_like(theta), "prior"
    return Explanation(
        text=doc.text,
        tokens=[token.text for token in doc],
        spaces=[bool(token.whitespace_) for token in doc],
        label=label,
        probability=float(probs[column]),
        logit=float(logit),
        bias=float(bias),
        token_shares=token_shares.tolist(),
        topic_shares=topic_shares.tolist(),
        topic_names=topic_names,
        theta=theta.tolist(),
        hops=hops.tolist(),
        method=method,
    )
