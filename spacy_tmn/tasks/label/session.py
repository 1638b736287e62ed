"""What the labelling page can ask for. A request never waits for the model to be fitted."""

import threading
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice
from typing import Any, get_args

import numpy as np

from ...data.corpus.languages import blank_pipeline
from ...data.corpus.rows import PICKED, Dataset, is_random
from ...data.readers.cells import cell_text
from ...data.sheet import GUESS, Picked
from ...errors import TMNError
from ...runtime.labels import match_labels
from ...runtime.text import Normalizer, near_duplicate_hash
from ...runtime.vectors import nearest
from ...training.teacher.graph import cluster
from ..guessing import MAX_LABELLED, Guesser, Guesses, sample_texts
from ..trends.groups import telling_words, typical_rows
from ..vectors import content_words
from .answers import Answer, AnswerSheet, estimate_accuracy

RANDOM_EVERY = 4
N_GUESSES = 9
_N_QUEUED = 12
_N_FIRST = 60
"""With fewer answers than this, the guesses say little, and the typical texts are shown."""
_N_RANDOM_READ = 50
_N_FOUND = 40
_N_REVIEWED = 200
_MAX_GROUPS = 24
_MAX_GROUPED_TEXTS = 3000
_SHOWN_CHARS = 20_000
_CELL_CHARS = 300

Json = dict[str, Any]


@dataclass(frozen=True)
class _Model:
    """The last fit: its guesses, the texts to suggest next, and the sheet's rows at the time."""

    guesses: Guesses | None = None
    queue: list[int] = field(default_factory=list)
    entries: Mapping[int, Any] | None = None


class Session:
    """One run of `label`. `prepare` and `refit` belong to one thread, and the rest to any.

    Args:
        order: The rows that can be offered, in a random order.
        names: The labels that the user has named, with their descriptions.
        multi_label: Whether the user has said that a text can have several labels.
        seed: For the clusters.

    Attributes:
        changed: Is set whenever there is something new to fit.
        message: The last line of the log, which the page shows until the file has been read.
    """

    def __init__(
        self,
        data: Dataset,
        sheet: AnswerSheet,
        order: list[int],
        names: Mapping[str, str],
        *,
        multi_label: bool,
        seed: int,
    ) -> None:
        self.changed, self.message = threading.Event(), ""
        self._data, self._sheet, self._order, self._names = data, sheet, order, dict(names)
        self._multi_label, self._seed = multi_label, seed
        given = [n for n, row in enumerate(data.rows) if row.cats]
        self._given = {n: data.rows[n].labels for n in given[:: 1 + len(given) // MAX_LABELLED]}
        self._skipped: frozenset[int] = frozenset()
        self._model = _Model()
        self._fitting = threading.RLock()

    def prepare(self, *, lang: str, **settings: Any) -> None:
        """Read the texts, with the `settings` of `TextSpace`, and fit the first model."""
        texts, self._lang = self._sheet.texts, lang
        self._pool = sample_texts(texts, self._order)
        first = [*self._pool, *self._answers()[0], *self._order[:_N_RANDOM_READ]]
        self._guesser = Guesser(texts, first, has_title=self._data.has_title, lang=lang, **settings)
        self._hashes = [near_duplicate_hash(texts[n]) for n in self._pool]
        self.refit()

    def refit(self) -> None:
        self.changed.clear()
        entries, (answers, names) = self._sheet.entries, self._answers()
        done, guesser = [*answers, *entries, *self._skipped], self._guesser
        taken = {near_duplicate_hash(self._sheet.texts[n]) for n in done}
        left = [n for n, key in zip(self._pool, self._hashes, strict=True) if key not in taken]
        drawn = list(islice((n for n in self._order if n not in entries), _N_RANDOM_READ))
        with self._fitting:
            guesser.read([*done, *drawn])
            guesses = guesser.fit(answers, names, multi_label=self.multi_label)
            queue = [n for n in self._model.queue if n not in entries and n not in self._skipped]
            if len(answers) >= _N_FIRST and guesses:
                queue = guesser.choose(left, done, guesses, _N_QUEUED, self._seed)
            elif len(queue) < _N_QUEUED:
                some = left[:: 1 + len(left) // _MAX_GROUPED_TEXTS]
                queue = guesser.choose(some, done, None, _N_FIRST, self._seed)
        self._model = _Model(guesses, queue, entries)

    @property
    def is_ready(self) -> bool:
        return self._model.entries is not None

    @property
    def multi_label(self) -> bool:
        several = (len(entry.labels or ()) > 1 for entry in self._sheet.entries.values())
        return self._multi_label or self._data.multi_label or any(several)

    def status(self) -> Json:
        (answers, names), entries = self._answers(), self._sheet.entries
        counts = Counter(label for true in answers.values() for label in true)
        ranked = sorted({*names, *counts}, key=lambda label: (-counts[label], label.casefold()))
        return {
            "ready": self.is_ready,
            "fitted": self._model.entries is entries,
            "message": self.message,
            "n_texts": len(self._data.rows),
            "n_labelled": len(answers),
            "labels": [{"name": k, "count": counts[k], "about": names.get(k, "")} for k in ranked],
            "multi_label": self.multi_label,
            "accuracy": estimate_accuracy(entries),
        }

    def next(self, held: Sequence[int] = ()) -> Json:
        """The next `record` to label, or None. The page has the `held` ones already."""
        entries = self._sheet.entries
        gone = {*held, *self._skipped, *(n for n, e in entries.items() if e.labels is not None)}
        waiting = [n for n in entries if n not in gone]
        unseen = (n for n in self._order if n not in entries)
        drawn = chain((n for n in waiting if is_random(entries[n].record)), unseen)
        sources: list[tuple[Iterable[int], Picked]] = [(drawn, "random")]
        if (len(gone) + 1) % RANDOM_EVERY:
            sources.insert(0, (chain(waiting, self._model.queue), "suggested"))
        else:
            sources.append((waiting, "suggested"))
        found = ((n, picked) for texts, picked in sources for n in texts if n not in gone)
        return {"record": next((self._describe(n, picked) for n, picked in found), None)}

    def answer(self, answers: Sequence[Json]) -> Json:
        """Save `answers`, each with a record's `id`, `picked`, new `labels` and `previous` ones."""
        guesses, checked = self._model.guesses, []
        for answer in answers:
            text, labels = self._check_id(answer["id"]), answer["labels"]
            if not isinstance(labels, list | None):
                raise TypeError("labels must be a list")
            labels = labels and list(map(_check_name, labels))
            picked: Picked = (
                answer["picked"] if answer["picked"] in get_args(Picked) else "suggested"
            )
            guess = guesses.best(text) if guesses else ""
            checked.append(Answer(text, labels, answer["previous"], picked, guess))
        try:
            self._sheet.save(checked)
        finally:
            self.changed.set()
        return self.status()

    def skip(self, id: int) -> Json:
        """Do not offer a record again in this run."""
        self._skipped |= {self._check_id(id)}
        self.changed.set()
        return {}

    def rename(self, old: str, new: str) -> Json:
        new, names = _check_name(new), self._answers()[1]
        if any(old in true for true in self._given.values()):
            raise TMNError(f"{self._data.summary.name} has the label '{old}'. Rename it there.")
        self._sheet.rename(old, new)
        note = "Rename it in your file of label names too." if old in names else ""
        if note:
            self._names = {new: names.pop(old)} | names
        self._model = _Model(None, self._model.queue, {})  # Its guesses have the old name.
        self.changed.set()
        return self.status() | {"note": note}

    def search(self, query: str = "", like: int | None = None, by_meaning: bool = False) -> Json:
        """Unlabelled `records` with all the `query`'s words, or nearest to it or to a record."""
        answers, texts, guesser = self._answers()[0], self._sheet.texts, self._guesser
        if like is None and not by_meaning:
            words = query.casefold().split()
            found = (n for n in self._order if all(word in texts[n].casefold() for word in words))
        else:
            with self._fitting:
                if like is None:
                    vector = guesser.space([Normalizer().clean(query)])[0]
                else:
                    place = guesser.read([self._check_id(like)])[0]
                    vector = guesser.vectors[place]
            order = np.argsort(-guesser.vectors[: len(self._pool)] @ vector, kind="stable")
            found = (self._pool[place] for place in order)
        shown = islice((n for n in found if n not in answers), _N_FOUND)
        return {"records": [self._describe(n, "searched") for n in shown]}

    def groups(self) -> Json:
        """The file's `groups` of like texts, each with its words, share and typical records."""
        answers = self._answers()[0]
        return {
            "groups": [
                about
                | {"records": [self._describe(n, "suggested") for n in rows if n not in answers]}
                for about, rows in self._groups
            ]
        }

    def review(self, label: str | None = None, query: str = "") -> Json:
        """The labelled `records`, the most doubtful first. A `label` or `query` narrows them."""
        (answers, names), entries, texts = self._answers(), self._sheet.entries, self._sheet.texts
        with self._fitting:
            doubts = self._guesser.doubt(answers, names, multi_label=self.multi_label)
        rows = [n for n in answers if n in entries and query.casefold() in texts[n].casefold()]
        rows = sorted(
            (n for n in rows if label in (None, *answers[n])), key=lambda n: -doubts[n][0]
        )
        records = [
            self._describe(n, "suggested") | {"doubt": doubts[n][0], "instead": doubts[n][1]}
            for n in rows[:_N_REVIEWED]
        ]
        return {"records": records, "n_records": len(rows)}

    @cached_property
    def _groups(self) -> list[tuple[Json, list[int]]]:
        space, step = self._guesser.space, 1 + len(self._pool) // _MAX_GROUPED_TEXTS
        pool, part = self._pool[::step], slice(0, len(self._pool), step)
        if not pool:
            return []
        vectors, contents = space.vectors[part], space.contents[part]
        centres = cluster(
            vectors, min(_MAX_GROUPS, round(len(pool) ** 0.5 / 2) or 1), seed=self._seed
        )
        assigned = nearest(vectors, centres, 1)[0][:, 0]
        words = content_words(blank_pipeline(self._lang), contents)
        groups = sorted((np.flatnonzero(assigned == n) for n in np.unique(assigned)), key=len)
        return [
            (
                {"words": telling_words(rows, words), "share": len(rows) / len(pool)},
                [pool[row] for row in typical_rows(rows, contents, vectors)],
            )
            for rows in reversed(groups)
        ]

    def _answers(self) -> tuple[dict[int, list[str]], dict[str, str]]:
        """The labels of the file and of the sheet, and the named labels, all in one spelling."""
        own = {n: e.labels for n, e in self._sheet.entries.items() if e.labels is not None}
        found = self._given | own
        used = dict.fromkeys(label for true in (*own.values(), *found.values()) for label in true)
        spelled = match_labels([*used, *self._names], ())
        answers = {n: [spelled[label] for label in true] for n, true in found.items()}
        return answers, {spelled[label]: text for label, text in self._names.items()}

    def _describe(self, number: int, picked: Picked) -> Json:
        entry = self._sheet.entries.get(number)
        guesses = self._model.guesses
        text = self._sheet.texts[number]
        record = (
            self._data.records[number]
            if entry is None or number < len(self._data.rows)
            else entry.record
        )
        hidden = (*self._data.text_columns, "text", "label", GUESS, PICKED)
        cells = (
            (name, cell_text(cell)) for name, cell in record.fields.items() if name not in hidden
        )
        shown = text[:_SHOWN_CHARS] + (" …" if len(text) > _SHOWN_CHARS else "")
        runs = self._guesser.space.boilerplate.mark(shown)
        title = ""
        if self._data.has_title and "\n" in shown:
            title, _, rest = runs[0][0].partition("\n")
            runs[0] = rest, runs[0][1]
        return {
            "id": number,
            "row": record.number,
            "title": title,
            "body": runs,
            "columns": [(name, cell[:_CELL_CHARS]) for name, cell in cells if cell.strip()],
            "labels": entry and entry.labels,
            "picked": self._sheet.picked(number, picked),
            "guesses": guesses.ranked(number, N_GUESSES) if guesses else [],
        }

    def _check_id(self, number: Any) -> int:
        if type(number) is not int or not 0 <= number < len(self._sheet.texts):
            raise TMNError("There is no such record. Reload the page.")
        return number


def _check_name(label: str) -> str:
    if not (name := " ".join(cell_text(label).split())):
        raise TMNError("A label needs a name.")
    return name
