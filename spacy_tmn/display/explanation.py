"""An explanation for the terminal, and the wording that its HTML form uses too."""

from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter

import numpy as np
from rich.console import Group
from rich.text import Text

from ..errors import abridge
from ..runtime.attribution import Attribution
from .terminal import make_table, plain, shorten

_N_PARTS = 6
_QUOTED_CHARS = 80
_METHODS = {
    "exact": "The shares are exact.",
    "exact, in context": "The shares are exact, but a word's includes what its context gave it.",
    "occlusion": "The shares add up. The encoder's part goes to the words that it misses most.",
    "prior": "No word is known, so this is the label's share of the training texts.",
}


def summary(why: Attribution) -> str:
    """The sum that makes the score, and how far it can be trusted."""
    words, topics = sum(why.token_shares), sum(why.topic_shares)
    estimate = f"The shares are estimates ({why.method}), and need not add up."
    return (
        f"Score {why.logit:+.2f}: words {words:+.2f}, topics {topics:+.2f}, "
        + (f"the vote of similar training texts {why.vote:+.2f}, " if why.vote else "")
        + "".join(f"{column} {share:+.2f}, " for column, share in why.feature_shares.items())
        + f"bias {why.bias:+.2f}. {_METHODS.get(why.method, estimate)}"
    )


def passages_read(why: Attribution) -> str:
    """Quote the passages that the network read, or return "" if it read all of the text."""
    tokens = zip(why.tokens, why.spaces, why.is_read, strict=True)
    words = [(token + " " * space, is_read) for token, space, is_read in tokens if token.strip()]
    runs = [(is_read, [word for word, _ in run]) for is_read, run in groupby(words, itemgetter(1))]
    if all(is_read for is_read, _ in runs):
        return ""
    shown = (shorten("".join(run).strip(), _QUOTED_CHARS) for read, run in runs if read)
    return f"The network read only {abridge(map(repr, shown))}."


def decision(why: Attribution) -> str:
    """Why the text gets no label, or "" if it gets one."""
    reasons = {
        "no known word": "it has no word that the model knows",
        "unsure": "the model is unsure, as no probability reaches the cut-off",
        "novel": f"it is novel, less familiar than {why.novelty or 0:.0%} of known texts",
    }
    said = [reasons[reason] for reason in (why.abstention or "").split(" and ") if reason]
    return f"This text gets no label: {', and '.join(said)}." if said else ""


def strengths(shares: Sequence[float]) -> list[float]:
    """The shares scaled to between -1 and 1, for colouring. Small shares are not scaled up."""
    scale = max([1.0, *map(abs, shares)])
    return [share / scale for share in shares]


def strongest(shares: Sequence[float], n: int) -> list[int]:
    """The places of the shares that matter most, for or against."""
    return np.argsort(-np.abs(shares), kind="stable")[:n].tolist()


def explanation_tables(why: Attribution) -> Group:
    heading = plain(f"{why.label} {why.probability:.1%}", "bold")
    text = Text()
    for token, space, is_read, strength in zip(
        why.tokens, why.spaces, why.is_read, strengths(why.token_shares), strict=True
    ):
        text.append(plain(token, _shade(strength) or ("" if is_read else "dim"))).append(
            " " * space
        )
    parts = [heading, text, plain(summary(why), "dim")]
    if read := passages_read(why):
        parts.insert(2, plain(read))
    if why.abstention:
        parts.insert(1, plain(decision(why), "yellow"))
    if why.method == "prior":
        return Group(*parts)
    words = make_table("Word", "Share", numbers=["Share"])
    for place in strongest(why.token_shares, _N_PARTS):
        words.add_row(plain(why.tokens[place]), f"{why.token_shares[place]:+.2f}")
    topics = make_table("Topic", "Weight", "Share", numbers=["Weight", "Share"])
    for topic in strongest(why.topic_shares, _N_PARTS):
        topics.add_row(
            plain(f"{topic} {why.topic_names[topic]}"),
            f"{why.theta[topic]:.0%}",
            f"{why.topic_shares[topic]:+.2f}",
        )
    return Group(*parts, "", words, "", topics)


def _shade(strength: float) -> str:
    """Blue speaks for the label and orange against, which the colour-blind can tell apart."""
    if abs(strength) < 0.1:
        return ""
    full = np.array((80, 150, 255) if strength > 0 else (255, 150, 50))
    red, green, blue = (255 + abs(strength) * (full - 255)).astype(int)
    return f"black on rgb({red},{green},{blue})"
