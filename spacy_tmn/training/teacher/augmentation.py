"""Made-up texts, on which a teacher shows what each word is worth."""

import random
from collections.abc import Iterator, Sequence
from itertools import cycle, islice

from ...runtime.lexicon import Lexicon
from .graph import nearest
from .words import N_COMMON_WORDS

_DROPPED_SHARE = 0.4
_JOINED_SHARE = 0.3
_CHANGES = {"keep": 0.4, "drop": 0.1, "similar": 0.3, "any": 0.2}
_N_NEAREST = 20
_LONGEST = 30

Words = tuple[str, ...]
Variants = dict[Words, list[tuple[Words, list[str]]]]
"""For a text, those made up from it, each after the text that gave its second half."""


def augment(texts: Sequence[list[str]], n_copies: int, rng: random.Random) -> Iterator[str]:
    """By turns, each text with words dropped, and half of it joined to half of another.

    A teacher knows its training texts by heart. On these it shows what each word is worth.
    Each of the `texts` is a list of tokens with their trailing spaces.
    """
    for copy in range(n_copies):
        for words in texts:
            if copy % 2:
                other = rng.choice(texts)
                head = "".join(words[: (len(words) + 1) // 2]).rstrip()
                yield f"{head} {''.join(other[len(other) // 2 :])}"
            else:
                kept = [word for word in words if rng.random() >= _DROPPED_SHARE]
                yield "".join(kept or [rng.choice(words)]).strip() or "".join(words)


def vary_texts(
    texts: Sequence[Sequence[str]],
    lexicon: Lexicon,
    n_texts: int,
    rng: random.Random,
    earlier: Variants,
) -> list[list[str]]:
    """New texts that bring in words which the given ones lack.

    Some are the halves of two texts. In all, words are dropped, swapped for one of their
    nearest, or swapped for any common word.

    Args:
        earlier: Gets the new texts. Those in it that come only from `texts` are taken first, so
            that the folds of a run can share them, and their sentence vectors.
    """
    sources = [tuple(text[:_LONGEST]) for text in texts if text]
    allowed = set(sources)
    unused = {
        text: [new for other, new in earlier.get(text, []) if other in allowed] for text in allowed
    }
    common = lexicon.vectors.common_words(N_COMMON_WORDS) or lexicon.words
    own = sorted({word for text in sources for word in text})
    neighbours, _ = nearest(lexicon.embed(own), lexicon.embed(common), _N_NEAREST)
    similar = dict(zip(own, neighbours.tolist(), strict=True))

    def vary(word: str) -> str:
        kind = rng.choices(list(_CHANGES), list(_CHANGES.values()))[0]
        if kind == "similar" and word.isalpha():
            return common[rng.choice(similar[word])]
        return rng.choice(common) if kind == "any" else "" if kind == "drop" else word

    varied = []
    for text in islice(cycle(rng.sample(sources, len(sources))), n_texts):
        if unused[text]:
            varied.append(unused[text].pop())
            continue
        other = words = text
        if rng.random() < _JOINED_SHARE:
            other = rng.choice(sources)
            words = text[: (len(text) + 1) // 2] + other[len(other) // 2 :]
        varied.append(list(filter(None, map(vary, words))) or list(words))
        earlier.setdefault(text, []).append((other, varied[-1]))
    return varied
