"""The templates of the HTML pages, and an explanation as HTML that needs no script."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from rich.console import RenderableType

from ..runtime.attribution import Attribution
from .explanation import decision, explanation_tables, passages_read, strengths, strongest, summary
from .terminal import printable, shorten

if TYPE_CHECKING:
    from jinja2 import Environment

_MAX_TOKENS = 200
_MAX_ROWS = 16
_N_TOPICS = 10


@dataclass(frozen=True)
class Explanation(Attribution):
    """An `Attribution` that shows itself in a notebook, and through `rich.print`."""

    def _repr_html_(self) -> str:
        return environment().get_template("notebook.html").render(why=self)

    def __rich__(self) -> RenderableType:
        return explanation_tables(self)


def percent_range(interval: Sequence[float]) -> str:
    """Write a range of shares, with a decimal only if they are small."""
    low, high = interval
    digits = 1 if high < 0.1 else 0
    return f"{round(100 * low, digits):g}–{round(100 * high, digits):g}%"


@cache
def environment() -> "Environment":
    """Jinja, with our templates and the functions that they call."""
    import jinja2

    jinja = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    jinja.filters.update(
        percent=lambda share, digits=0: f"{share:.{digits}%}",
        percent_range=percent_range,
        number="{:,}".format,
        shorten=lambda text, limit=200: shorten(text, limit),
    )
    jinja.globals.update(zip=zip, strengths=strengths, summary=summary, heat_map=_heat_map)
    jinja.globals.update(decision=decision, passages_read=passages_read, max_tokens=_MAX_TOKENS)
    return jinja


def _heat_map(why: Attribution) -> dict[str, Any]:
    """The topics and tokens to show, and how well they match, averaged over the hops."""
    topics, places = strongest(why.theta, _N_TOPICS), sorted(strongest(why.token_shares, _MAX_ROWS))
    matches = np.zeros((len(places), 0))
    if why.hops:
        matches = np.mean([[hop[place] for place in places] for hop in why.hops], 0)[:, topics]
    low, high = matches.min(initial=1), matches.max(initial=0)
    return {"topics": topics, "places": places, "matches": matches, "low": low, "high": high}
