"""Made-up texts, on which a teacher shows what each word is worth."""

import random
from collections.abc import Iterator, Sequence

from spacy.tokens import Doc

_DROPPED_SHARE = 0.4


def augment(docs: Sequence[Doc], n_copies: int, rng: random.Random) -> Iterator[str]:
    """By turns, each text with words dropped, and half of it joined to half of another.

    A teacher knows its training texts by heart. On these it shows what each word is worth.
    """
    texts = [[token.text_with_ws for token in doc] for doc in docs if len(doc)]
    for copy in range(n_copies):
        for words in texts:
            if copy % 2:
                other = rng.choice(texts)
                head = "".join(words[: (len(words) + 1) // 2]).rstrip()
                yield f"{head} {''.join(other[len(other) // 2 :])}"
            else:
                kept = [word for word in words if rng.random() >= _DROPPED_SHARE]
                yield "".join(kept or [rng.choice(words)]).strip() or "".join(words)
