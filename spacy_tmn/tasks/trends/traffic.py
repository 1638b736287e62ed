"""One pass over a file of any size, for `trends`: counts by period, and samples of the texts."""

import random
from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from spacy.language import Language

from ...data.corpus.summary import abridge
from ...data.dates import DateColumn
from ...data.options import ReadOptions
from ...data.readers.cells import cell_text, get_cell
from ...data.readers.table import Record, open_table
from ...errors import TMNError, warn
from ...evaluation.topics import merge_topics, merged_weights
from ...pipeline.component import find_component
from ...pipeline.predictor import make_predictor
from ...runtime.decisions import NOVEL_FROM
from ...runtime.predictor import Predictor
from ..classify import options_for
from ..predict.inputs import batched_records
from .periods import TOTAL, Counts

SAMPLE_SIZE = 12_000
_SAMPLED_CHARS = 600


class Sampled(NamedTuple):
    """A text with its period, or with its key of `Traffic.counts`. Novelty may be NaN."""

    when: Hashable
    text: str
    novelty: float
    familiarity: float


@dataclass
class Traffic:
    """What a model made of a file.

    Attributes:
        counts: By the `Readings` of each row's date. Without a date column, the one key is None.
        sample: A random sample of the texts.
    """

    counts: defaultdict[Hashable, Counts] = field(default_factory=lambda: defaultdict(Counter))
    sample: list[Sampled] = field(default_factory=list)
    n_texts: int = 0
    _random: random.Random = field(default_factory=lambda: random.Random(0))

    @property
    def sampling_rate(self) -> float:
        return len(self.sample) / self.n_texts

    def offer(self, item: Sampled) -> None:
        self.n_texts += 1
        if len(self.sample) < SAMPLE_SIZE:
            self.sample.append(item)
        elif (place := self._random.randrange(self.n_texts)) < SAMPLE_SIZE:
            self.sample[place] = item


def read_traffic(
    nlp: Language, file: str | Path, options: ReadOptions, dates: DateColumn | None = None
) -> Traffic:
    tmn = find_component(nlp)
    topics = merge_topics(tmn.get_topics(), tmn.state.topic_names)
    predictor = make_predictor(nlp)
    traffic, undated = Traffic(), Counter[str]()
    with open_table(file, options_for(nlp, options), labelled=False) as table:
        column = table.find(dates.column, "--date-column")[0] if dates else ""
        for records in batched_records(table):
            keyed: list[tuple[Hashable, Record]] = []
            for record in (r for r in records if r.text and not table.is_header(r)):
                key = dates and dates.read(cell_text(get_cell(record.fields, column)), record.line)
                if dates and key is None:
                    undated[str(record.line) if len(undated) < 4 else "..."] += 1
                else:
                    keyed.append((key, record))
            if keyed:
                _count(predictor, topics, keyed, traffic)
        if undated and not traffic.counts:
            raise TMNError(f"{table.name}: the column '{column}' is empty. Check --date-column.")
        if undated:
            lines = abridge(undated)
            warn(f"{table.name}: left out {undated.total():,} row(s) with no date (line {lines}).")
        if not traffic.counts:
            raise TMNError(f"{table.name}: there is no row with text. Check --text-column.")
    return traffic


def _count(
    predictor: Predictor,
    topics: list[dict[str, Any]],
    keyed: list[tuple[Hashable, Record]],
    traffic: Traffic,
) -> None:
    found = predictor.predict([record.text for _, record in keyed])
    leading = merged_weights(topics, found.topics).argmax(1).tolist()
    for row, (key, record) in enumerate(keyed):
        counts, given = traffic.counts[key], found.predicted_labels[row]
        counts[TOTAL] += 1
        counts.update(("labels", label) for label in given)
        if found.has_topic_words[row]:
            counts["topics", topics[leading[row]]["name"]] += 1
        if found.labels:
            counts["abstention", "no label"] += not given
        if found.novelty is not None:
            counts["novelty", "novel"] += int(found.novelty[row] > NOVEL_FROM)
        novelty = np.nan if found.novelty is None else found.novelty[row]
        traffic.offer(Sampled(key, record.text[:_SAMPLED_CHARS], novelty, found.familiarity[row]))
