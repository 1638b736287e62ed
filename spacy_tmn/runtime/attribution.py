"""A label's score, attributed to a text's tokens and topics."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import TMNError
from .decisions import Outputs, Prediction
from .state import State


@dataclass(frozen=True)
class Attribution:
    """A label's `logit`, shared out among the tokens and the topics.

    The logit is calibrated, as `doc.cats` is. In a single-label model only differences between
    labels count, so the mean of all labels' logits is subtracted.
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
    """How the shares were found, and so whether they add up to the logit.

    - "exact": they do, with the bias.
    - "exact, in context": they do, but a transformer has mixed other words into each token.
    - "occlusion": they do, with `vote`. An encoder's part is found by leaving words out.
    - "gradient x input": they are estimates, which need not add up.
    - "prior": no token has a vector, so the logit is all bias.
    """
    vote: float = 0.0
    """The part that comes from the vote of the nearest training texts, in `--config encoder`."""
    novelty: float | None = None
    abstention: str | None = None
    """Why it gets no label, if so: "unsure", "novel", "unsure and novel" or "no known word"."""

    def top_tokens(self, n: int = 5) -> list[tuple[str, float]]:
        """The tokens that speak most for the label."""
        pairs = zip(self.tokens, self.token_shares, strict=True)
        return sorted(pairs, key=lambda pair: -pair[1])[:n]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class Shares:
    """The parts of one text's score, as in `Attribution`."""

    tokens: NDArray[Any]
    topics: NDArray[Any]
    hops: NDArray[Any]
    bias: float
    method: str
    vote: float = 0.0

    @classmethod
    def of_tokens(
        cls,
        n_tokens: int,
        positions: NDArray[Any],
        shares: NDArray[Any],
        matches: Sequence[NDArray[Any]],
        topics: NDArray[Any],
        bias: float,
        method: str,
    ) -> "Shares":
        """Add up the `shares` of the words that were read by their tokens' `positions`."""
        hops = np.zeros((len(matches), n_tokens, len(topics)))
        for hop, match in zip(hops, matches, strict=True):
            hop[positions] = match
        return cls(np.bincount(positions, shares, n_tokens), topics, hops, bias, method)

    def plus(self, of_tokens: NDArray[Any]) -> "Shares":
        return replace(self, tokens=self.tokens + of_tokens)


def explain_scores(
    state: State,
    doc: Any,
    outputs: Outputs,
    label: str | None,
    attribute: Callable[[NDArray[np.float32]], Shares],
    topic_names: list[str],
    threshold: float,
) -> Attribution:
    """Explain a label of a spaCy Doc, by default the best.

    Args:
        state, threshold: As for `State.predict`.
        outputs: The network's outputs for this Doc alone.
        attribute: Given a weight for each label, shares out the weighted sum of the logits.
    """
    if not state.labels:
        raise TMNError("An explanation needs a model with labels, and this one has only topics.")
    if label is not None and label not in state.labels:
        raise TMNError(f"There is no label {label!r}. The labels are {state.labels}.")
    found = state.predict(outputs, threshold)
    probs, theta = found.probabilities, found.topics[0]
    column = int(probs.argmax()) if label is None else state.labels.index(label)
    direction = np.eye(1, len(state.labels), column, dtype=np.float32)[0]
    direction -= 0 if state.multi_label else 1 / len(state.labels)
    if outputs.has_words[0]:
        direction /= state.calibration.temperature
        logit, shares = outputs.logits[0] @ direction, attribute(direction)
    else:
        logit = np.log(probs / (1 - probs) if state.multi_label else probs)[0] @ direction
        nothing = np.zeros((0, len(doc), len(theta)))
        shares = Shares(np.zeros(len(doc)), np.zeros_like(theta), nothing, float(logit), "prior")
    return Attribution(
        text=doc.text,
        tokens=[token.text for token in doc],
        spaces=[bool(token.whitespace_) for token in doc],
        label=state.labels[column],
        probability=float(probs[0, column]),
        logit=float(logit),
        bias=shares.bias,
        token_shares=shares.tokens.tolist(),
        topic_shares=shares.topics.tolist(),
        topic_names=topic_names,
        theta=theta.tolist(),
        hops=shares.hops.tolist(),
        method=shares.method,
        vote=shares.vote,
        novelty=None if found.novelty is None else float(found.novelty[0]),
        abstention=_reason_to_abstain(state, found, threshold)
        if outputs.has_words[0]
        else "no known word",
    )


def _reason_to_abstain(state: State, found: Prediction, threshold: float) -> str | None:
    sure = state.calibration.decide(
        found.probabilities, multi_label=state.multi_label, threshold=threshold
    )
    is_novel = found.novelty is not None and state.is_too_novel(found.novelty)[0]
    reasons = {"unsure": not sure.any(), "novel": is_novel}
    return " and ".join(reason for reason, applies in reasons.items() if applies) or None
