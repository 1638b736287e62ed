"""Why a text got its score for a label."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import torch
from rich.console import RenderableType
from spacy.tokens import Doc

from ..display.explanation import explanation_tables
from ..display.html import STYLE, explanation_html
from ..model.features import to_device
from ..model.forward import TMNModel, get_shim, read_context, to_host
from ..nn.attribution import attribute, is_additive


@dataclass(frozen=True)
class Explanation:
    """A label's `logit`, shared out among the tokens and the topics.

    The logit is that of `doc.cats`, so after calibration. With one label a text it
    is less the mean over labels, since only differences count.

    It shows itself in a notebook, and in a terminal through `rich.print`.
    """

    text: str
    tokens: list[str] = field(repr=False)
    spaces: list[bool] = field(repr=False)
    """Whether a space follows each token."""
    label: str
    probability: float
    logit: float
    bias: float
    """The part that is the same for every text."""
    token_shares: list[float] = field(repr=False)
    topic_shares: list[float] = field(repr=False)
    topic_names: list[str] = field(repr=False)
    theta: list[float] = field(repr=False)
    """The topic mixture."""
    hops: list[list[list[float]]] = field(repr=False)
    """The matrix P of each hop: one row a token, one column a topic."""
    method: str
    """"exact": the bias and the shares add up to the logit. "exact, in context": they do,
    but a transformer has mixed other words into each token. "gradient x input": an
    estimate, which need not add up. "prior": no token has a vector."""

    def top_tokens(self, n: int = 5) -> list[tuple[str, float]]:
        """The tokens that speak most for the label."""
        pairs = zip(self.tokens, self.token_shares, strict=True)
        return sorted(pairs, key=lambda pair: -pair[1])[:n]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def _repr_html_(self) -> str:
        return f"<style>{STYLE}</style>{explanation_html(vars(self))}"

    def __rich__(self) -> RenderableType:
        return explanation_tables(vars(self))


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
        logit, bias, token_shares[texts.positions], topic_shares, *matches = to_host(
            shares.score, shares.bias, shares.tokens, shares.topics, *shares.matches
        )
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
