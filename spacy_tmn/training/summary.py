"""What training has noticed in the data, in sentences for the log."""

import numpy as np

from ..errors import abridge
from .dataset import Dataset
from .plan import FEW_EXAMPLES, Plan

_N_SAMPLED = 1000
_N_SHOWN = 8


def describe_boilerplate(data: Dataset) -> str:
    """The commonest kinds of boilerplate with their shares of the texts, or "" if there is none."""
    normalizer, rows = data.corpus.normalizer, np.flatnonzero(data.is_real)
    if not normalizer.boilerplate:
        return ""
    texts = [normalizer.clean(data.texts[row]) for row in rows[:: 1 + len(rows) // _N_SAMPLED]]
    counts = normalizer.boilerplate.count(texts).most_common()
    lines = [f"  {n / len(texts):4.0%} {kind}" for kind, n in counts[:_N_SHOWN]]
    lines += [f"  and {len(counts) - _N_SHOWN:,} rarer passages"] * (len(counts) > _N_SHOWN)
    start = (
        "Boilerplate, by its share of the texts. To read it like the rest, use --boilerplate keep."
    )
    return "\n".join([start, *lines]) if lines else ""


def describe_rare_labels(data: Dataset, plan: Plan) -> str:
    """The labels that have too few rows to be learned well, or "" if there is none."""
    counts = np.nansum(data.gold[plan.rows & data.is_real], 0).round().astype(int)
    rare = [n for n in np.argsort(counts, kind="stable") if counts[n] < FEW_EXAMPLES]
    if not rare:
        return ""
    return (
        f"{len(rare)} label(s) have under {FEW_EXAMPLES} rows, and will often be missed: "
        f"{abridge((f'{data.labels[n]!r} {counts[n]}' for n in rare), 2 * _N_SHOWN)}. "
        "`spacy-tmn label` can search for more of them."
    )
