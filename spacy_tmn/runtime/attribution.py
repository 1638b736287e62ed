"""A label's score, attributed to a text's tokens and topics."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Attribution:
    """Attributes a label's `logit` to a text's tokens and topics.

    The logit is calibrated, as `doc.cats` is. In a single-label model only differences between
    labels count, so the mean of all labels' logits is subtracted.
    """

    text: str
    tokens: list[str] = field(repr=False)
    spaces: list[bool] = field(repr=False)
    """Whether a space follows each token."""
    is_read: list[bool] = field(repr=False)
    """Whether each token is in a passage that the network read."""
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
    feature_shares: dict[str, float] = field(default_factory=dict)
    """The part that comes from each feature column. It counts towards the logit."""
    novelty: float | None = None
    abstention: str | None = None
    """Why it gets no label, if so: "unsure", "novel", "unsure and novel" or "no known word"."""

    def top_tokens(self, n: int = 5) -> list[tuple[str, float]]:
        """List the `n` tokens that speak most for the label, each with its share."""
        pairs = zip(self.tokens, self.token_shares, strict=True)
        return sorted(pairs, key=lambda pair: -pair[1])[:n]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class Shares:
    """Holds the parts of one text's score, as in `Attribution`."""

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
