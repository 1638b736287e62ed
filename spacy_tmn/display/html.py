"""An explanation as HTML, for a notebook and for the report. It needs no script."""

from html import escape

import numpy as np

from ..runtime.attribution import Attribution
from .explanation import strengths, strongest, summary
from .terminal import printable, shorten

_MAX_TOKENS = 200
_MAX_ROWS = 16
_N_TOPICS = 10

STYLE = """
.tmn-text { line-height: 1.9; overflow-wrap: anywhere }
.tmn-text span, .tmn td[style] { background: rgb(var(--rgb, 59 130 246) / calc(var(--v) * .75)) }
.tmn-text span { padding: .15em 0; border-radius: 3px }
.tmn-against { --rgb: 249 115 22 }
.tmn p { margin: .4em 0 }
.tmn small { opacity: .7 }
.tmn-scroll { overflow-x: auto }
.tmn table { border-collapse: separate; border-spacing: 2px; font-size: 13px; width: auto }
.tmn table tr { background: none }
.tmn table :is(th, td) { padding: 3px 6px; border: 0; font-weight: 400; text-align: center }
.tmn table thead th { width: 5.2em; font-size: 12px; line-height: 1.2; vertical-align: bottom }
.tmn table thead th { word-break: keep-all; overflow-wrap: break-word }
.tmn table tbody th { text-align: right; white-space: nowrap }
.tmn table td { border-radius: 3px }
.tmn .tmn-match { --rgb: 139 92 246 }
.tmn .tmn-total th { font-style: italic }
"""


def explanation_html(why: Attribution) -> str:
    # The last two classes keep a notebook from reading "$5 or $6" as mathematics.
    return (
        '<div class="tmn tex2jax_ignore mathjax_ignore">'
        f"<p><b>{_text(why.label)}</b> {why.probability:.1%}</p>"
        f"{highlighted_text(why)}{heat_map(why)}</div>"
    )


def highlighted_text(why: Attribution) -> str:
    """The text, with blue words speaking for the label and orange ones against it."""
    shares = why.token_shares
    tokens = zip(why.tokens, why.spaces, shares, strengths(shares), strict=True)
    parts = []
    for token, space, share, strength in list(tokens)[:_MAX_TOKENS]:
        part = _text(token)
        if abs(strength) >= 0.03:
            part = f'<span {_shade(strength)} title="{share:+.2f}">{part}</span>'
        parts.append(part + " " * space)
    more = "…" * (len(shares) > _MAX_TOKENS)
    return f'<span class="tmn-text" dir="auto">{"".join(parts)}{more}</span>'


def heat_map(why: Attribution) -> str:
    """Figure 4 of the paper, θ above P, with the shares along its edges."""
    if why.method == "prior":
        return _caption(summary(why))
    theta, topics = why.theta, strongest(why.theta, _N_TOPICS)
    places = sorted(strongest(why.token_shares, _MAX_ROWS))
    of_topics, of_tokens = (
        _share_cells(getattr(why, key)) for key in ("topic_shares", "token_shares")
    )
    matches, legend = _match_cells(why.hops, places, topics)
    names = (f'<th title="Topic {k}">{_text(why.topic_names[k], 24)}</th>' for k in topics)
    weights = (f"<td {_shade(theta[k])}>{theta[k]:.0%}</td>" for k in topics)
    rows = [
        _row("weight θ", "<td></td>" + "".join(weights), "tmn-total"),
        _row("share", "<td></td>" + "".join(of_topics[k] for k in topics), "tmn-total"),
    ]
    for place, cells in zip(places, matches, strict=True):
        rows.append(_row(why.tokens[place], of_tokens[place] + cells))
    return (
        f'<div class="tmn-scroll"><table><thead><tr><td></td><th>share</th>{"".join(names)}</tr>'
        f"</thead><tbody>{''.join(rows)}</tbody></table></div>{_caption(summary(why) + legend)}"
    )


def _match_cells(
    hops: list[list[list[float]]], places: list[int], topics: list[int]
) -> tuple[list[str], str]:
    """Each token's cells, and their legend. P often spans little, so colour spans its range."""
    if not hops:
        return [""] * len(places), ""
    matches = np.mean([[hop[place] for place in places] for hop in hops], axis=0)[:, topics]
    low, high = matches.min(), matches.max()
    rows = [
        "".join(
            f'<td class="tmn-match" {_shade((p - low) / (high - low or 1))} title="{p:.2f}"></td>'
            for p in row
        )
        for row in matches
    ]
    return rows, f" Violet is P, the mean of {len(hops)} hop(s), from {low:.2f} to {high:.2f}."


def _caption(text: str) -> str:
    return f"<p><small>{_text(text, 1000)}</small></p>"


def _share_cells(shares: list[float]) -> list[str]:
    pairs = zip(shares, strengths(shares), strict=True)
    return [f"<td {_shade(strength)}>{share:+z.2f}</td>" for share, strength in pairs]


def _row(heading: str, cells: str, kind: str = "") -> str:
    return f'<tr class="{kind}"><th>{_text(heading, 24)}</th>{cells}</tr>'


def _shade(strength: float) -> str:
    against = 'class="tmn-against" ' * bool(strength < 0)
    return f'{against}style="--v:{abs(strength):.2f}"'


def _text(text: str, limit: int = 200) -> str:
    return escape(printable(shorten(text, limit)))
