"""A label's score, attributed to a text's tokens and topics."""

from dataclasses import asdict, dataclass, field
from typing import Any


@dataclass(frozen=True)
class Attribution:
    """A label's `logit`, shared out among the tokens and the topics.

    The logit is that of `doc.cats`, so after calibration. In a single-label model it
    is less the mean over labels, since only differences count.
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
