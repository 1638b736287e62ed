"""Choosing the passages of a text that are read.

Evidence chooses, and layout only tips the scale. A passage counts for less if it is quoted, if it
looks like a log, or if it is boilerplate: one that many training texts share, such as a footer.
Such passages are still read where the others say much less.
"""

import sys
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

import numpy as np

from .decisions import Array, Mask
from .kernel import Index, make_index
from .passages import LONGEST_PASSAGE, Passages
from .vectors import Ints

QUOTED, LOGS = "quoted replies", "logs or code"
_FOCUS, _MULTI_LABEL_FOCUS = 0.75, 0.5
"""A model of short texts reads the passages that have this share of the best one's evidence.
One of long texts has learned to weigh many passages, and is given all that fit."""
_QUOTED_WEIGHT, _SHORT_QUOTED_WEIGHT = 0.4, 0.55
"""A model of short texts has never seen a cover note, and can find some evidence in one."""
_MAX_DEPTH = 3
_BOILERPLATE_WEIGHT, _UNJUDGED_BOILERPLATE_WEIGHT = 0.3, 0.03
"""The weight of logs and shared passages where a model gives the evidence, and where none does."""
_HALF_SIZE = 3
"""A passage of this many words has half its evidence. "Country: UK" then says little."""
_LATER_DISCOUNT = 0.45
"""What stands below a request is often a footer, and loses up to this share of its evidence."""
_EARLY_PRIORITY = 2
"""Where not all passages fit, those at a text's beginning count this many times."""
_N_CANDIDATES = 12
"""The network runs on this many of a text's passages, those with the most salient words."""
_WORD_SCORE, _STOP_WORD_SCORE, _FULL_SCORE = 10, 1, 40
"""Without a model, evidence is the number of words that are no stop words, up to four."""

_LEAST_TEXTS, _LEAST_SHARE = 5, 0.005
"""A passage is shared if it is in this many distinct texts, and in this share of them."""
_LEAST_OWN_WORDS = 3
_MAX_TEXTS = 20_000
"""A sample of this size shows every passage that is common enough."""
_SHORT_SHARE = 0.8


@dataclass(frozen=True)
class Judge:
    """A trained model's view of how much a passage says about the labels.

    Attributes:
        find_salience: Tells how much each word says by itself, as a whole number.
        find_evidence: Runs the network on some passages, and gives each a positive score.
        multi_label: Whether each passage may bring a label of its own.
    """

    find_salience: Callable[[], Index]
    find_evidence: Callable[[list[str]], Array]
    multi_label: bool


@dataclass(frozen=True)
class Boilerplate:
    """What training has learned about the parts of its texts. It is saved with the model.

    Attributes:
        has_title: Whether a text's first line is its title, which is always read.
        shared: The keys of the passages that many training texts have.
        stop_words: Those of the language.
        has_short_texts: Whether most training texts were one short line, beside any title.
    """

    has_title: bool = False
    shared: frozenset[int] = frozenset()
    stop_words: frozenset[str] = frozenset()
    has_short_texts: bool = True

    def blank(
        self, texts: Sequence[str], max_chars: int = sys.maxsize, judge: Judge | None = None
    ) -> list[str]:
        """Put spaces in place of what is not read of cleaned texts. No character moves.

        Args:
            max_chars: About how much of a text is read at most.
            judge: Gives the evidence. Without one, a passage says as much as it has words.
        """
        contents = list(texts)
        rows = [row for row, text in enumerate(texts) if self.shared or not self._is_short(text)]
        texts = [texts[row] for row in rows]
        if rows and len(passages := self._cut(texts, judge)):
            chosen = self._choose(texts, passages, max_chars, judge)
            for owner, content in _keep_only(texts, passages, chosen).items():
                contents[rows[owner]] = content
        return contents

    def mark(self, text: str) -> list[tuple[str, bool]]:
        """Cut a text into runs, each with whether it is left unread."""
        content, runs = self.blank([text])[0].ljust(len(text)), []
        passages = self._cut([text])
        starts = [0, *passages.starts[1:].tolist()]
        is_unread = [content[start] == " " for start in passages.starts] or [False]
        pieces = (text[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True))
        for unread, group in groupby(zip(pieces, is_unread, strict=True), lambda pair: pair[1]):
            runs.append(("".join(piece for piece, _ in group), unread))
        return runs

    def learn(self, texts: Sequence[str]) -> "Boilerplate":
        """Add the passages that many of these texts have beside words of their own.

        A short text that is merely common has no words beside it, and so is no boilerplate.
        """
        sample = list(dict.fromkeys(texts))
        sample = sample[:: 1 + len(sample) // _MAX_TEXTS]
        passages = self._cut(sample)
        of_texts: list[dict[int, int]] = [{} for _ in sample]
        columns = np.stack([passages.owners, passages.keys, passages.n_words], 1)
        for owner, key, n_words in columns[(passages.keys > 0) & ~passages.is_log].tolist():
            of_texts[owner][key] = n_words
        distinct = {frozenset(text.items()) for text in of_texts}

        counts = Counter(key for text in distinct for key, _ in text)
        least = max(_LEAST_TEXTS, _LEAST_SHARE * len(distinct))
        beside: Counter[int] = Counter()
        for text in distinct:
            if sum(n_words for key, n_words in text if counts[key] < least) >= _LEAST_OWN_WORDS:
                beside.update(key for key, _ in text)
        found = {key for key, n in beside.items() if n >= max(least, counts[key] / 2)}
        is_short = sum(map(self._is_short, sample)) >= _SHORT_SHARE * len(sample)
        return replace(
            self, shared=self.shared | found, has_short_texts=self.has_short_texts and is_short
        )

    def count(self, texts: Sequence[str]) -> Counter[str]:
        """Count the texts in which each layout is left unread, and each shared passage."""
        passages = self._cut(texts)
        if not len(passages):
            return Counter()
        unread = ~self._choose(texts, passages, sys.maxsize, None)
        spellings: dict[int, str] = {}
        found: dict[tuple[int, str], None] = {}
        for row, passage in zip(np.flatnonzero(unread), passages.read(texts, unread), strict=True):
            layout = QUOTED if passages.depths[row] else LOGS if passages.is_log[row] else ""
            name = layout or spellings.setdefault(passages.keys[row], repr(passage[:60]))
            found[passages.owners[row], name] = None
        return Counter(name for _, name in found)

    def _is_short(self, text: str) -> bool:
        text = text.strip()
        return len(text) <= LONGEST_PASSAGE and text.count("\n") <= self.has_title

    @cached_property
    def _word_scores(self) -> Index:
        return make_index(dict.fromkeys(self.stop_words, _STOP_WORD_SCORE))

    @cached_property
    def _shared_keys(self) -> Ints:
        return np.array([*sorted(self.shared), sys.maxsize], np.int64)

    def _cut(self, texts: Sequence[str], judge: Judge | None = None) -> Passages:
        if judge:
            return Passages.of(texts, judge.find_salience(), 1, has_title=self.has_title)
        return Passages.of(texts, self._word_scores, _WORD_SCORE, has_title=self.has_title)

    def _choose(
        self, texts: Sequence[str], passages: Passages, max_chars: int, judge: Judge | None
    ) -> Mask:
        is_title = (passages.lines == 0) & self.has_title
        shared = self._shared_keys
        is_shared = shared[shared.searchsorted(passages.keys)] == passages.keys
        is_boilerplate = ~is_title & (passages.is_log | is_shared)
        of_quoted = _SHORT_QUOTED_WEIGHT if judge and self.has_short_texts else _QUOTED_WEIGHT
        weights = of_quoted ** passages.depths.clip(max=_MAX_DEPTH)
        weights[is_boilerplate] *= _BOILERPLATE_WEIGHT if judge else _UNJUDGED_BOILERPLATE_WEIGHT
        weights[is_title] = of_quoted  # It outweighs a footer, but hides no forwarded mail.
        is_short = np.array(list(map(self._is_short, texts)))[passages.owners]
        is_whole = is_short & ~passages.best(is_boilerplate)

        evidence = np.minimum(passages.salience, _FULL_SCORE) + 1.0
        priorities = np.zeros(len(passages))
        if judge:
            priorities = passages.salience / np.sqrt(passages.sizes + _HALF_SIZE)
            evidence = self._ask(judge, texts, passages, priorities + 1, weights, ~is_whole)
        evidence *= passages.sizes / (passages.sizes + _HALF_SIZE)
        if judge and self.has_short_texts:
            above = passages.best_above(evidence * ~(is_title | is_boilerplate))
            evidence *= 1 - _LATER_DISCOUNT * above / passages.best(evidence).clip(min=1e-9)

        # The best passage is read, and the others that the layout does not mark any more.
        weighted = evidence * weights
        is_best = weighted == passages.best(weighted)
        chosen = weights >= passages.best(weights * is_best)
        if judge and self.has_short_texts:
            focus = _MULTI_LABEL_FOCUS if judge.multi_label else _FOCUS
            is_strong = evidence >= focus * passages.best(evidence * is_best)
            sentences = (~passages.continues).cumsum()
            chosen &= np.isin(sentences, sentences[is_strong & chosen])
        chosen |= is_title
        priorities[passages.starts < max_chars] *= _EARLY_PRIORITY
        priorities[is_title | (is_best & bool(judge))] = np.inf
        lengths = (passages.ends - passages.starts) * chosen
        return is_whole | (chosen & (passages.total_above(priorities, lengths) < max_chars))

    def _ask(
        self,
        judge: Judge,
        texts: Sequence[str],
        passages: Passages,
        screened: Array,
        weights: Array,
        is_open: Mask,
    ) -> Array:
        """Find the evidence of passages. Their salience is enough where the choice is plain."""
        if not self.has_short_texts:
            of_unmarked = passages.best(screened * (weights == 1))
            of_marked = passages.best(screened * weights * (weights < 1))
            is_open = is_open & (_QUOTED_WEIGHT * of_unmarked < of_marked)
        evidence = np.where(is_open, 0.0, screened)
        if is_open.any():
            is_open = is_open & passages.is_first_copy()
            ranks = passages.total_above(screened * weights, is_open.astype(int))
            asked = is_open & (ranks < _N_CANDIDATES)
            candidates = passages.read(texts, asked)
            # A weak model is as sure of "Please see below" as of a request.
            parts = self._cut(candidates)
            n_content_words = (
                np.bincount(parts.owners, parts.salience, len(candidates)) / _WORD_SCORE
            )
            substance = (n_content_words + 0.5) / (n_content_words + 1.5)
            evidence[asked] = judge.find_evidence(candidates) * substance
        return evidence


def _keep_only(texts: Sequence[str], passages: Passages, chosen: Mask) -> dict[int, str]:
    """Blank out the other passages, in those texts that have any."""
    chosen = chosen & passages.best(~chosen)
    is_joined = np.append(False, chosen[:-1] & chosen[1:] & (np.diff(passages.owners) == 0))
    is_first, is_last = chosen & ~is_joined, chosen & ~np.append(is_joined[1:], False)
    runs = np.stack([passages.owners[is_first], passages.starts[is_first], passages.ends[is_last]])
    contents: dict[int, str] = {}
    for owner, start, end in runs.T.tolist():
        contents[owner] = contents.get(owner, "").ljust(start) + texts[owner][start:end]
    return contents
