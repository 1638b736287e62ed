"""What the labelling page can ask for. An answer never waits for the model to be fitted."""

import math
import shlex
import threading
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice
from random import Random
from typing import Any, get_args

import numpy as np

from ...data.languages import blank_pipeline
from ...data.rows import PICKED, Dataset, is_random
from ...data.sheet import GUESS, Answer, Entry, Picked, Sheet, same_labels
from ...data.source import cell_text, is_missing_mark
from ...errors import TMNError
from ...evaluation.intervals import share_interval
from ...pipeline.examples import plain_reader
from ...runtime.labels import label_key, match_labels
from ...runtime.text import clean, near_duplicate_hash
from ...runtime.vectors import nearest
from ...training.teacher.graph import cluster
from ..guessing import (
    MAX_LABELLED,
    Answers,
    Guesser,
    Guesses,
    can_cross_validate,
    one_hot,
    sample_texts,
)
from ..trends.groups import telling_words, typical_rows
from ..vectors import content_words

_RANDOM_EVERY = 4
_N_GUESSES = 9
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
_LEAST_CHECKED = 10
"""No accuracy is shown for fewer random rows than this."""
_FIRST_GOAL = 200
_ROWS_A_LABEL = 10
"""With fewer, the labels' names do most of the guessing, and hide what more rows would bring."""
_LEAST_GAIN = 0.03
"""It is time to stop when twice the answers bring less accuracy than this."""

Json = dict[str, Any]


@dataclass(frozen=True)
class _Fit:
    """The result of the last fit.

    Attributes:
        queue: The texts to suggest next.
        entries: The sheet's rows at the time, or None before the first fit.
        goal: The number of answers to go on to, or None if there are enough.
    """

    guesses: Guesses | None = None
    queue: list[int] = field(default_factory=list)
    entries: Mapping[int, Entry] | None = None
    goal: int | None = _FIRST_GOAL


class Session:
    """One run of `label`. `prepare` and `refit` belong to one thread, and the rest to any.

    Args:
        order: The rows that can be offered, in a random order.
        names: The labels that the user has named, with their descriptions.
        names_file: The file that those are from, if any.
        command: The command that trains the final model, without --label-names.
        multi_label: Whether the user has said that a text can have several labels.
        seed: For all random choices.

    Attributes:
        changed: Is set whenever there is something new to fit.
        message: The last line of the log, which the page shows until the file has been read.
    """

    def __init__(
        self,
        data: Dataset,
        sheet: Sheet,
        order: list[int],
        names: Mapping[str, str],
        *,
        names_file: str | None,
        command: list[str],
        multi_label: bool,
        seed: int,
    ) -> None:
        self.changed, self.message = threading.Event(), ""
        self._data, self._sheet, self._order = data, sheet, order
        self._names, self._names_file, self._command = dict(names), names_file, command
        self._multi_label, self._seed = multi_label, seed
        self._skipped: list[int] = []
        self._gains: dict[int, float] = {}
        self._suspects: tuple[Answers, dict[int, Json]] = {}, {}
        self._fit = _Fit()
        self._fitting = threading.RLock()

    def prepare(self, **settings: Any) -> None:
        """Read the texts, with the `settings` of `TextSpace`, and fit the first model."""
        texts = self._sheet.texts
        self._settings: Json = settings | {"has_title": self._data.has_title}
        self._pool = sample_texts(texts, self._order)
        first = [*self._pool, *self._answers_to_learn(), *self._order[:_N_RANDOM_READ]]
        self._guesser = Guesser(texts, first, **self._settings)
        self._hashes = [near_duplicate_hash(texts[n]) for n in self._pool]
        self.refit()

    def refit(self) -> None:
        """Learn from the answers so far, and choose the texts to suggest next."""
        self.changed.clear()
        entries, answers, guesser = self._sheet.entries, self._answers_to_learn(), self._guesser
        waiting = [n for n, entry in entries.items() if entry.labels is None]
        done = [*answers, *waiting, *self._skipped]
        taken = {near_duplicate_hash(self._sheet.texts[n]) for n in (*entries, *self._skipped)}
        left = [n for n, key in zip(self._pool, self._hashes, strict=True) if key not in taken]
        drawn = islice((n for n in self._order if n not in entries), _N_RANDOM_READ)
        queue = [n for n in self._fit.queue if n not in entries and n not in self._skipped]
        with self._fitting:
            guesser.read([*done, *drawn])
            guesses = guesser.guess(answers, self._descriptions(), multi_label=self.multi_label)
            if guesses and len(answers) >= _N_FIRST:
                unsure = guesses.shortlist(left, done, _N_QUEUED)
                queue = guesser.choose(unsure, done, _N_QUEUED, self._seed)
            elif len(queue) < _N_QUEUED:
                some = left[:: 1 + len(left) // _MAX_GROUPED_TEXTS]
                queue = guesser.choose(some, done, _N_FIRST, self._seed)
            self._fit = _Fit(guesses, queue, entries, self._find_goal(answers))

    @property
    def is_ready(self) -> bool:
        return self._fit.entries is not None

    @property
    def multi_label(self) -> bool:
        has_several = any(len(labels) > 1 for labels in self._answers().values())
        return self._multi_label or has_several

    @property
    def command(self) -> str:
        names = ["--label-names", self._names_file] if self._names_file else []
        real = [f"--real-label={label}" for label in self._sheet.labels if is_missing_mark(label)]
        return shlex.join([*self._command, *names, *real])

    def status(self) -> Json:
        """Sum up the labels and the progress, with any that another run has added to the sheet."""
        with suppress(TMNError, OSError):  # The next answer will report it.
            self._sheet.refresh()
        entries, answers, descriptions = self._sheet.entries, self._answers(), self._descriptions()
        is_fitted = self._fit.entries is entries
        if not is_fitted:
            self.changed.set()
        counts = Counter(label for labels in answers.values() for label in labels)
        ranked = sorted({*descriptions, *counts}, key=lambda k: (-counts[k], k.casefold()))
        labels = [{"name": k, "count": counts[k], "about": descriptions.get(k, "")} for k in ranked]
        return {
            "ready": self.is_ready,
            "fitted": is_fitted,
            "message": self.message,
            "n_texts": len(self._sheet.texts),
            "n_labelled": len(answers),
            "n_wanted": self._count_wanted(answers),
            "labels": labels,
            "multi_label": self.multi_label,
            "accuracy": _estimate_accuracy(entries.values()),
            "command": self.command,
        }

    def next(self, held: Sequence[int] = ()) -> Json:
        """Pick the next `record` to label, or None. The page has the `held` ones already."""
        entries = self._sheet.entries
        taken = {*held, *self._answers()}
        passed = taken | set(self._skipped)
        waiting = [n for n in entries if n not in passed]
        suggested = (n for n in chain(waiting, self._fit.queue) if n not in passed)
        drawn = chain(
            (n for n in waiting if is_random(entries[n].record)),
            (n for n in self._order if n not in entries and n not in passed),
        )
        skipped = (n for n in self._skipped if n not in taken)
        sources: list[tuple[Iterable[int], Picked]] = [(suggested, "suggested"), (drawn, "random")]
        if (len(passed) + 1) % _RANDOM_EVERY == 0:
            sources.reverse()
        for numbers, picked in [*sources, (skipped, "suggested")]:
            for number in numbers:
                return {"record": self._describe(number, picked)}
        return {"record": None}

    def answer(self, answers: Sequence[Json]) -> Json:
        """Save `answers`, each with a record's `id`, `picked`, new `labels` and `previous` ones.

        The reply's `conflicts` are the records that were answered elsewhere, and left as they are.
        """
        conflicts = self._sheet.save([self._parse_answer(answer) for answer in answers])
        return self.status() | {"conflicts": [self._describe(n, "suggested") for n in conflicts]}

    def skip(self, id: int) -> Json:
        """Put a record off until all others have been offered."""
        self._skipped = [*(n for n in self._skipped if n != id), self._check_id(id)]
        self.changed.set()
        return {}

    def rename(self, old: str, new: str, merge: bool = False) -> Json:
        """Rename a label. If another has that name, reply with `merges_into` unless `merge`."""
        self._sheet.refresh()
        new = _check_name(new)
        others = [label for label in self._sheet.labels if label_key(label) != label_key(old)]
        new = match_labels([new], others)[new]
        if new in others and not merge:
            return self.status() | {"merges_into": new}
        descriptions, note = self._descriptions(), ""
        self._sheet.rename(old, new)
        if old in descriptions:
            self._names = {new: descriptions.pop(old)} | descriptions
            if self._names_file and label_key(new) != label_key(old):
                note = f"{self._names_file} has the old name, so the command no longer reads it."
                self._names_file = None
        self._fit = replace(self._fit, guesses=None, entries={})  # They have the old name.
        return self.status() | {"note": note}

    def search(self, query: str = "", like: int | None = None, by_meaning: bool = False) -> Json:
        """Find unlabelled `records` with the `query`'s words, or nearest to it or to a record."""
        answers = self._answers()
        if like is None and not by_meaning:
            found = self._with_words([n for n in self._order if n not in answers], query)
            n_found = len(found)
        else:
            found = [n for n in self._rank_by_likeness(query, like) if n not in answers]
            n_found = None
        records = [self._describe(n, "searched") for n in found[:_N_FOUND]]
        return {"records": records, "n_records": n_found}

    def groups(self) -> Json:
        """List the `groups` of like texts, each with its words, share and typical records."""
        answers, groups = self._answers(), []
        for about, numbers in self._groups:
            records = [self._describe(n, "suggested") for n in numbers if n not in answers]
            groups.append(about | {"records": records})
        return {"groups": groups}

    def review(self, label: str | None = None, query: str = "") -> Json:
        """List the labelled `records` as `audit` ranks them. A `label` or `query` narrows them."""
        answers, suspects = self._answers(), self._find_suspects()
        ranked = [*suspects, *(n for n in answers if n not in suspects)]
        with_label = [n for n in ranked if n in answers and label in (None, *answers[n])]
        found = self._with_words(with_label, query)
        records = [
            self._describe(n, "suggested") | suspects.get(n, {}) for n in found[:_N_REVIEWED]
        ]
        return {"records": records, "n_records": len(found)}

    def _answers(self) -> dict[int, list[str]]:
        entries = self._sheet.entries
        return {n: entry.labels for n, entry in entries.items() if entry.labels is not None}

    def _answers_to_learn(self) -> dict[int, list[str]]:
        """Take a shuffled sample of the labels that came with the input, and then all others."""
        entries, answers = self._sheet.entries, self._answers()
        copied = [n for n in answers if n in entries and _picked(entries[n]) == "input"]
        sample = Random(self._seed).sample(copied, min(len(copied), MAX_LABELLED))
        left_out = set(copied) - set(sample)
        return {n: answers[n] for n in (*sample, *answers) if n not in left_out}

    def _descriptions(self) -> dict[str, str]:
        """Spell the labels that the user has named as the sheet does."""
        spelled = match_labels(self._names, self._sheet.labels)
        return {spelled[label]: description for label, description in self._names.items()}

    def _find_goal(self, answers: Answers) -> int | None:
        """Decide how many answers to go on to, or return None if there are enough.

        The goals double, and the question is weighed once at each, so the advice does not waver.
        """
        n_labels = len({label for labels in answers.values() for label in labels})
        n_labelled, goal = len(self._answers()), _FIRST_GOAL
        while goal < _ROWS_A_LABEL * n_labels or 2 * goal <= n_labelled:
            goal *= 2
        if n_labelled < goal:
            return goal
        if goal not in self._gains and n_labels > 1:
            at_goal = dict(islice(answers.items(), goal))
            self._gains[goal] = self._guesser.measure_gain(at_goal, multi_label=self.multi_label)
        return None if self._gains.get(goal, 1) < _LEAST_GAIN else 2 * goal

    def _count_wanted(self, answers: Answers) -> int:
        """Count the rows that are still worth labelling, rounded up to ten."""
        if self._fit.goal is None:
            return 0
        n_to_goal = max(1, self._fit.goal - len(answers))
        return min(10 * math.ceil(n_to_goal / 10), len(self._sheet.texts) - len(answers))

    def _find_suspects(self) -> dict[int, Json]:
        """Run `audit`'s check on the answers, and rank them by `suspicion`.

        It reads the labelled texts by themselves, as `audit` would from the sheet.
        """
        learned = self._answers_to_learn()
        answers = {n: labels for n, labels in self._answers().items() if n in learned}
        checked, suspects = self._suspects
        if answers == checked:
            return suspects
        numbers, texts, multi_label = list(answers), self._sheet.texts, self.multi_label
        labels = sorted({label for true in answers.values() for label in true})
        if not can_cross_validate((texts[n] for n in numbers), labels, multi_label=multi_label):
            return {}
        gold = one_hot(answers.values(), labels)
        guesses, suspicion = Guesser(texts, numbers, **self._settings).cross_validate(
            numbers, gold, labels, multi_label=multi_label, seed=self._seed
        )
        suspects = {}
        for place in np.argsort(-suspicion, kind="stable"):
            number = numbers[place]
            suspects[number] = {
                "suspicion": float(suspicion[place]),
                "instead": guesses.best(number),
                "guesses": guesses.ranked(number, _N_GUESSES),
            }
        self._suspects = answers, suspects
        return suspects

    def _with_words(self, numbers: Iterable[int], query: str) -> list[int]:
        """Keep the texts that have all the `query`'s words, in any order."""
        words, texts = query.casefold().split(), self._sheet.texts
        return [n for n in numbers if all(word in texts[n].casefold() for word in words)]

    def _rank_by_likeness(self, query: str, like: int | None) -> list[int]:
        guesser = self._guesser
        with self._fitting:
            if like is None:
                (vector,) = guesser.space([clean(query)])
            else:
                (place,) = guesser.read([self._check_id(like)])
                vector = guesser.vectors[place]
        cosines = guesser.vectors[: len(self._pool)] @ vector
        return [self._pool[place] for place in np.argsort(-cosines, kind="stable")]

    @cached_property
    def _groups(self) -> list[tuple[Json, list[int]]]:
        """The clusters of a sample of the pool, the largest first, each with its typical texts."""
        sample = slice(0, len(self._pool), 1 + len(self._pool) // _MAX_GROUPED_TEXTS)
        pool, space = self._pool[sample], self._guesser.space
        vectors, contents = space.vectors[sample], space.contents[sample]
        n_groups = min(_MAX_GROUPS, max(1, round(len(pool) ** 0.5 / 2)))
        assigned, _ = nearest(vectors, cluster(vectors, n_groups, seed=self._seed), 1)
        members = [np.flatnonzero(assigned == group) for group in np.unique(assigned)]
        words = content_words(plain_reader(blank_pipeline(self._settings["lang"])), contents)
        groups = []
        for rows in sorted(members, key=len, reverse=True):
            about = {"words": telling_words(rows, words), "share": len(rows) / len(pool)}
            groups.append((about, [pool[row] for row in typical_rows(rows, contents, vectors)]))
        return groups

    def _describe(self, number: int, picked: Picked) -> Json:
        """Gather what the page shows of a record."""
        entry, guesses = self._sheet.entries.get(number), self._fit.guesses
        is_only_in_sheet = entry is not None and number >= len(self._data.rows)
        record = entry.record if entry and is_only_in_sheet else self._data.records[number]
        hidden = (*self._data.text_columns, "text", "label", GUESS, PICKED)
        cells = {
            name: cell_text(cell) for name, cell in record.fields.items() if name not in hidden
        }
        shown = record.text[:_SHOWN_CHARS] + (" …" if len(record.text) > _SHOWN_CHARS else "")
        runs = self._guesser.space.boilerplate.mark(shown)
        title = ""
        if self._data.has_title and "\n" in shown:
            first_run, is_boilerplate = runs[0]
            title, _, rest = first_run.partition("\n")
            runs[0] = rest, is_boilerplate
        return {
            "id": number,
            "row": record.number,
            "title": title,
            "body": runs,
            "columns": [(name, cell[:_CELL_CHARS]) for name, cell in cells.items() if cell.strip()],
            "labels": entry and entry.labels,
            "picked": (entry and _picked(entry)) or picked,
            "skipped": number in self._skipped,
            "guesses": guesses.ranked(number, _N_GUESSES) if guesses else [],
        }

    def _parse_answer(self, answer: Json) -> Answer:
        text, labels, guesses = self._check_id(answer["id"]), answer["labels"], self._fit.guesses
        if not isinstance(labels, list | None):
            raise TypeError("labels must be a list")
        picked: Picked = answer["picked"] if answer["picked"] in get_args(Picked) else "suggested"
        guess = "|".join(guesses.best(text)) if guesses else ""
        names = labels and list(map(_check_name, labels))
        return Answer(text, names, answer["previous"], picked, guess)

    def _check_id(self, number: Any) -> int:
        if type(number) is not int or not 0 <= number < len(self._sheet.texts):
            raise TMNError("There is no such record. Reload the page.")
        return number


def _picked(entry: Entry) -> str:
    return cell_text(entry.record.fields.get(PICKED))


def _check_name(label: str) -> str:
    if not (name := " ".join(cell_text(label).split())):
        raise TMNError("A label needs a name.")
    return name


def _estimate_accuracy(entries: Iterable[Entry]) -> Json | None:
    """Score the guesses for the later half of the random rows, if those are enough."""
    right = [
        same_labels(entry.labels, [entry.guess])
        or same_labels(entry.labels, entry.guess.split("|"))
        for entry in entries
        if entry.labels is not None and entry.guess and is_random(entry.record)
    ]
    if len(right) < _LEAST_CHECKED:
        return None
    later = right[-max(_LEAST_CHECKED, len(right) // 2) :]
    return {
        "accuracy": sum(later) / len(later),
        "interval": share_interval(sum(later), len(later)),
        "n_texts": len(later),
    }
