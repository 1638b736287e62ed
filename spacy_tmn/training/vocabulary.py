"""The training texts as word ids, and the choice of words and topic words among them."""

import unicodedata
from array import array
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from spacy_tmn_settings import Settings

from ..errors import TMNError, warn
from ..runtime.decisions import Mask
from ..runtime.lexicon import PhraseIndex, characters_of
from ..runtime.reader import Reader
from ..runtime.text import fold, is_emoji
from ..runtime.vectors import Ints, starts_of
from .privacy import MIN_TEXTS, Whitelist

_FEWEST_TOPIC_WORDS = 20
_MIN_TEXTS = 3
_MAX_NAME_PHRASES = 5000
_TEXTS_PER_MIN_TEXT = 7000
"""A step costs more with each topic word, so a large corpus leaves its rare ones out."""
_LEAST_PHRASE_COUNT = 5
_LEAST_PHRASE_NPMI = 0.5


@dataclass(frozen=True)
class TokenizedCorpus:
    """Holds the training texts end to end, as word ids.

    Attributes:
        words: The distinct words, each in its commonest spelling.
        tokens: Each token's index in `words`.
        lengths: Each text's number of tokens.
        reader: What made the words.
    """

    words: list[str]
    tokens: Ints
    lengths: Ints
    reader: Reader

    @classmethod
    def from_texts(cls, texts: Iterable[list[str]], reader: Reader) -> "TokenizedCorpus":
        """Index texts whose words the `reader` has made."""
        ids: dict[str, int] = {}
        spelled, lengths = array("q"), array("q")
        for text in texts:
            spelled.extend([ids.setdefault(word, len(ids)) for word in text])
            lengths.append(len(text))
        counts = np.bincount(np.asarray(spelled), minlength=len(ids))
        groups: dict[str, list[str]] = {}
        for word in ids:
            groups.setdefault(word if reader.keep_case else fold(word), []).append(word)
        merged = np.empty(len(ids), dtype=np.int64)
        for index, spellings in enumerate(groups.values()):
            merged[[ids[word] for word in spellings]] = index
        words = [max(group, key=lambda word: counts[ids[word]]) for group in groups.values()]
        return cls(words, merged[np.asarray(spelled)], np.array(lengths, np.int64), reader)

    def count_texts(self, ids: Ints, n_ids: int) -> Ints:
        """Count the texts in which each id occurs, given one id a token (-1 for none)."""
        texts = np.repeat(np.arange(len(self.lengths)), self.lengths)
        pairs = np.unique((texts * n_ids + ids)[ids >= 0])
        return np.bincount(pairs % max(n_ids, 1), minlength=n_ids)

    def __getitem__(self, text: int) -> list[str]:
        tokens = self.tokens[self._starts[text] :][: self.lengths[text]]
        return list(map(self.words.__getitem__, tokens.tolist()))

    def select(self, texts: Mask) -> "TokenizedCorpus":
        """Select some of the texts, and keep only the words that they have."""
        used, tokens = np.unique(self.tokens[texts.repeat(self.lengths)], return_inverse=True)
        words = list(map(self.words.__getitem__, used.tolist()))
        return TokenizedCorpus(words, tokens, self.lengths[texts], self.reader)

    def extend(self, texts: Sequence[list[str]]) -> "TokenizedCorpus":
        """Return a corpus with further texts after these."""
        ids = {word: index for index, word in enumerate(self.words)}
        tokens = [ids.setdefault(word, len(ids)) for text in texts for word in text]
        return replace(
            self,
            words=list(ids),
            tokens=np.append(self.tokens, np.array(tokens, np.int64)),
            lengths=np.append(self.lengths, np.array(list(map(len, texts)), np.int64)),
        )

    def count_words(self) -> dict[str, int]:
        """Count how often each word occurs."""
        counts = np.bincount(self.tokens, minlength=len(self.words)).tolist()
        return dict(zip(self.words, counts, strict=True))

    def join(self, words: Sequence[str]) -> str:
        """Join words into a text, with spaces unless the corpus is in a script without them."""
        return (" " if self._has_spaces else "").join(words)

    @cached_property
    def _has_spaces(self) -> bool:
        return not is_read_by_character(self.words)

    @cached_property
    def _starts(self) -> Ints:
        return starts_of(self.lengths)


def is_read_by_character(words: Sequence[str]) -> bool:
    """Tell whether a fifth of the words are in a script such as Chinese."""
    return 5 * sum(bool(characters_of(word)) for word in words) > len(words)


@dataclass(frozen=True)
class VocabularyRules:
    """Decides which words a model keeps.

    Attributes:
        stop_words: Words that are never topic words.
        min_texts: In how many texts a topic word must occur.
        max_words: How many of the commonest words get a learned residual.
        max_topic_words: The size of the topic model's vocabulary, at most.
        phrases: Whether frequent pairs of topic words become one.
        whitelist: What may be stored at all. It is None for a model that is never saved.
    """

    stop_words: Collection[str]
    min_texts: int
    max_words: int = Settings.max_words
    max_topic_words: int = Settings.max_topic_words
    phrases: bool = Settings.phrases
    whitelist: Whitelist | None = None

    def may_store(self, string: str) -> bool:
        return self.whitelist is None or string in self.whitelist

    def is_shared(self, string: str) -> bool:
        return self.whitelist is None or self.whitelist.is_shared(string)

    def is_content_word(self, word: str) -> bool:
        """Tell whether the word can be a topic word, if it is frequent enough."""
        return is_content_word(word, self.stop_words)


def usual_min_texts(n_texts: int) -> int:
    """Choose the minimum document frequency of a topic word, where the config gives none."""
    return max(_MIN_TEXTS, n_texts // _TEXTS_PER_MIN_TEXT)


def is_content_word(word: str, stop_words: Collection[str]) -> bool:
    return word.lower() not in stop_words and (_is_word(word) or is_emoji(word))


def choose_vocabulary(
    corpus: TokenizedCorpus, rules: VocabularyRules, *, extending: bool = False, check: bool = False
) -> tuple[list[str], list[str]]:
    """Choose the words that get a residual, and the topic words.

    The former are sorted, so that their order says nothing. The latter go from the commonest.

    Args:
        extending: Whether they are added to a trained model's, so that there need not be many.
        check: Warn if there are too few texts for good topics.
    """
    counts = corpus.count_texts(corpus.tokens, len(corpus.words))
    counted = zip(corpus.words, counts.tolist(), strict=True)
    ranked = sorted(counted, key=lambda item: (-item[1], item[0]))
    n_texts = {word: count for word, count in ranked if rules.may_store(word)}
    candidates = list(filter(rules.is_content_word, n_texts))
    topic_words = [w for w in candidates if n_texts[w] >= rules.min_texts and rules.is_shared(w)]
    if len(topic_words) < _FEWEST_TOPIC_WORDS and not extending:
        if len(candidates) < 2:
            candidates = list(n_texts)
        if check or len(candidates) < 2:
            _complain(len(corpus.lengths), len(candidates), len(topic_words), rules.min_texts)
        topic_words = candidates
    topic_words = topic_words[: min(rules.max_topic_words, rules.max_words)]
    words = list(dict.fromkeys([*topic_words, *n_texts]))[: rules.max_words]
    if rules.phrases:
        topic_words += _find_phrases(corpus, topic_words, rules)
    return sorted(words), topic_words


def topic_tokens(corpus: TokenizedCorpus, topic_words: list[str]) -> Ints:
    """Map each token to its place in `topic_words`, or -1, with phrases joined."""
    ids = {word: index for index, word in enumerate(topic_words)}
    of_word = np.array([ids.get(word, -1) for word in corpus.words], dtype=np.int64)
    return PhraseIndex(ids).join(of_word[corpus.tokens], corpus.lengths)


def count_name_phrases(
    corpus: TokenizedCorpus, topic_words: list[str], rules: VocabularyRules
) -> dict[str, int]:
    """Count the texts that have each of the commonest pairs of adjacent topic words."""
    ids = topic_tokens(corpus, [word for word in topic_words if " " not in word])
    size = len(topic_words)
    pairs, numbers = np.unique(_pair_ids(ids, corpus.lengths, size), return_inverse=True)
    of_tokens = np.append(numbers, -1)[: len(ids)]  # The last token starts no pair.
    counts = corpus.count_texts(of_tokens, len(pairs)) * (pairs >= 0)
    phrases = {}
    for place in np.argsort(-counts, kind="stable")[:_MAX_NAME_PHRASES]:
        first, second = divmod(pairs[place], size)
        phrase = f"{topic_words[first]} {topic_words[second]}"
        if counts[place] >= _MIN_TEXTS and rules.is_shared(phrase):
            phrases[phrase] = int(counts[place])
    return phrases


def _complain(n_texts: int, n_words: int, n_common: int, min_texts: int) -> None:
    """Warn that the vocabulary rests on too few texts, or raise if none can be built."""
    remedy = (
        "Texts without labels count too (--unlabelled). Pass all your training texts if you "
        "call nlp.initialize(), and check that the pipeline's language is that of the texts."
    )
    if n_texts < 2 or n_words < 2:
        raise TMNError(
            f"Too few examples to build a vocabulary: {n_texts} text(s), with {n_words} words "
            f"that are pretrained or occur in {MIN_TEXTS} different texts. {remedy}"
        )
    warn(
        f"The vocabulary is built from too few examples: of the words in {n_texts} texts, "
        f"{n_common} occur in {min_texts} or more, so rarer ones are used too and the topics "
        f"will mean little. {remedy}"
    )


def _is_word(word: str) -> bool:
    """Tell whether it is letters and marks. One letter is a word only in a script without case."""
    if len(word) == 1 and word.lower() != word.upper():
        return False
    return word[0].isalpha() and all(unicodedata.category(char)[0] in "LM" for char in word)


def _find_phrases(
    corpus: TokenizedCorpus, topic_words: list[str], rules: VocabularyRules
) -> list[str]:
    """Find collocations, best first: pairs of topic words that are adjacent far beyond chance."""
    ids, size = topic_tokens(corpus, topic_words), len(topic_words)
    pairs, counts = np.unique(_pair_ids(ids, corpus.lengths, size), return_counts=True)
    kept = (pairs >= 0) & (counts >= max(rules.min_texts, _LEAST_PHRASE_COUNT))
    firsts, seconds = np.divmod(pairs[kept], size)
    together = counts[kept] / len(ids)
    alone = np.bincount(ids[ids >= 0], minlength=size) / len(ids)
    npmi = np.log(together / (alone[firsts] * alone[seconds])) / -np.log(together)
    best = np.argsort(-npmi, kind="stable")[: np.count_nonzero(npmi > _LEAST_PHRASE_NPMI)]
    phrases = (f"{topic_words[firsts[n]]} {topic_words[seconds[n]]}" for n in best)
    return list(filter(rules.is_shared, phrases))[: rules.max_topic_words - size]


def _pair_ids(ids: Ints, lengths: Ints, size: int) -> Ints:
    """Number each pair of adjacent topic words in a text. Any other pair gets -1."""
    is_pair = (ids[:-1] >= 0) & (ids[1:] >= 0) & (ids[:-1] != ids[1:])
    is_pair &= ~np.isin(np.arange(1, len(ids)), lengths.cumsum())
    return np.where(is_pair, ids[:-1] * size + ids[1:], -1)
