"""One pass over a file of any size, for `trends`: counts by period, and samples of the texts."""

import random
from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from spacy.language import Language

from ..data.corpus.summary import abridge
from ..data.dates import DateColumn
from ..data.options import ReadOptions
from ..data.readers.cells import cell_text, get_cell
from ..data.readers.table import Record, open_table
from ..errors import TMNError, warn
from ..evaluation.topics import merge_topics, merged_weights
from ..explore.periods import TOTAL, Counts
from ..pipeline.component import find_component
from ..pipeline.predictor import make_predictor
from ..runtime.decisions import NOVEL_FROM
from ..runtime.predictor import Predictor
from .inputs import batched_records

UNFAMILIAR_FROM = 0.7
"""Emerging groups are looked for among the texts whose novelty is above this."""
SAMPLE_SIZE = 4000
_SAMPLED_CHARS = 600


@dataclass
class Traffic:
    """What a model made of a file.

    Attributes:
        counts: By each row's date, in both its readings, or by None without a date column.
        sample: A random sample of the unfamiliar texts, each with that key.
        n_unfamiliar: How many there were to sample from.
    """

    counts: defaultdict[Hashable, Counts] = field(default_factory=lambda: defaultdict(Counter))
    sample: list[tuple[Hashable, str]] = field(default_factory=list)
    n_unfamiliar: int = 0
    _random: random.Random = field(default_factory=lambda: random.Random(0))

    @property
    def sampling_rate(self) -> float:
        return min(1.0, SAMPLE_SIZE / max(1, self.n_unfamiliar))

    def offer(self, key: Hashable, text: str) -> None:
        self.n_unfamiliar += 1
        if len(self.sample) < SAMPLE_SIZE:
            self.sample.append((key, text[:_SAMPLED_CHARS]))
        elif (place := self._random.randrange(self.n_unfamiliar)) < SAMPLE_SIZE:
            self.sample[place] = (key, text[:_SAMPLED_CHARS])


def read_traffic(
    nlp: Language, file: str | Path, options: ReadOptions, dates: DateColumn | None = None
) -> Traffic:
    tmn = find_component(nlp)
    topics = merge_topics(tmn.get_topics(), tmn.state.topic_names)
    predictor = make_predictor(nlp)
    traffic, undated = Traffic(), Counter[str]()
    with open_table(file, options, labelled=False) as table:
        column = table.find(dates.column, "--date-column") if dates else ""
        for records in batched_records(table):
            keyed: list[tuple[Hashable, Record]] = []
            for record in filter(lambda record: record.text, records):
                key = dates and dates.read(cell_text(get_cell(record.fields, column)), record.line)
                if dates and key is None:
                    undated[str(record.line) if len(undated) < 4 else "..."] += 1
                else:
                    keyed.append((key, record))
            if keyed:
                _count(predictor, topics, keyed, traffic)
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
        if found.novelty is None or found.novelty[row] > UNFAMILIAR_FROM:
            traffic.offer(key, record.text)
