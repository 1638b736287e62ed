"""Vectors for a file's texts: a sentence encoder's, or ones that need no download."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from spacy.util import get_lang_class

from ..data.languages import stop_words_for
from ..display.progress import Log
from ..nn.device import find_device
from ..pipeline.pretrained import default_encoder, find_teacher
from ..runtime.boilerplate import Boilerplate
from ..runtime.model import Model
from ..runtime.reader import Reader
from ..runtime.text import clean, excerpt_of
from ..runtime.vectors import Floats, PieceVectors, unit
from ..training.teacher.encoder import CachedEncoder
from ..training.terms import choose_terms, count_terms, fit_lsa
from ..training.vocabulary import is_content_word


class TextSpace:
    """Embeds texts without their boilerplate as centred unit vectors, fitted on some `texts`.

    Args:
        has_title: Whether each text's first line is its title.
        teacher: An encoder's name, "auto", or "none" to go by words alone.
        model: A trained one, whose boilerplate counts too, and whose evidence chooses passages.
        with_words: Join the encoder's vectors, which are of each text's beginning, to vectors
            of all its words.

    Attributes:
        cleaned, contents, vectors: Of the `texts`. The contents lack the boilerplate.
    """

    def __init__(
        self,
        texts: Sequence[str],
        *,
        has_title: bool,
        teacher: str,
        lang: str,
        model: Model | None = None,
        with_words: bool = True,
        gpu_id: int = -1,
        log: Log | None = None,
    ) -> None:
        known = (model and model.reader.boilerplate) or Boilerplate()
        stop_words = frozenset(get_lang_class(lang).Defaults.stop_words)
        self.cleaned = list(map(clean, texts))
        self.boilerplate = replace(known, has_title=has_title, stop_words=stop_words).learn(
            self.cleaned
        )
        self._judge = model.judge if model else None
        self.contents = self._read(self.cleaned)
        self._encoder, self._index, parts = None, None, []
        if teacher.lower() != "none":
            self._encoder = CachedEncoder(default_encoder(teacher, lang), find_device(gpu_id), log)
            vectors = self._encoder(list(map(excerpt_of, self.contents)))
            self._centre = vectors.mean(0)
            parts.append(unit(vectors - self._centre))
        if with_words or not parts:
            self._index = choose_terms(self.contents, has_title=False, min_texts=1)
            terms = count_terms(self._index, self.contents)
            self._project = fit_lsa(terms)
            parts.append(self._project(terms))
        self.vectors = unit(np.hstack(parts))

    def __call__(self, cleaned: Sequence[str]) -> Floats:
        """Embed further texts, which `clean` has cleaned."""
        contents, parts = self._read(cleaned), []
        if self._encoder:
            vectors = self._encoder(list(map(excerpt_of, contents)))
            parts.append(unit(vectors - self._centre))
        if self._index:
            parts.append(self._project(count_terms(self._index, contents)))
        return unit(np.hstack(parts))

    def _read(self, cleaned: Sequence[str]) -> list[str]:
        return self.boilerplate.blank(cleaned, judge=self._judge)


def teacher_of(model: Model | None, teacher: str) -> str:
    """Resolve "auto" to the encoder behind a model's embeddings, or "none" if there is none."""
    if model is None or teacher != "auto":
        return teacher
    vectors = model.lexicon.vectors
    # Word pieces whose source is not on record are most likely the default's.
    name = vectors.model_name or ("auto" if vectors.kind == PieceVectors.kind else None)
    return find_teacher(teacher, name, model.reader.lang) or "none"


def content_words(reader: Reader, contents: Sequence[str]) -> list[set[str]]:
    """Find each text's words that could be topic words, in lower case."""
    reader = replace(reader, keep_case=False)
    texts = [set(reader.words(content)) for content in contents]
    counts = Counter(word for text in texts for word in text)
    stop_words = stop_words_for(get_lang_class(reader.lang).Defaults, counts)
    wanted = {word for word in counts if is_content_word(word, stop_words)}
    return [text & wanted for text in texts]
