# Cutting texts into words and terms, and looking those up. See reader.py, terms.py and
# vectors.py.

cdef enum:  # The bits of `character_classes`.
    ALPHANUMERIC = 1
    WORD = 2
    DIGIT = 4


@cython.final
cdef class Lookup:
    """Collects the ids of texts' words. A word that the index lacks is listed once."""

    cdef Index index, new_ids
    cdef Numbers ids, lengths, new_chars, new_ends

    def __cinit__(self, Index index not None):
        self.index, self.new_ids = index, Index()
        self.ids, self.lengths = Numbers(), Numbers()
        self.new_chars, self.new_ends = Numbers(), Numbers()

    cdef inline int add(self, Text text, Span span, bint is_wanted) except -1 nogil:
        cdef uint64_t key = hash_span(text, span)
        cdef Slot* slot = self.index.find(key)
        cdef Py_ssize_t place
        if slot.key or not is_wanted:
            return self.ids.append(slot.value)
        if not self.new_ids.find(key).key:
            self.new_ids.put(key, ~self.new_ends.size)
            for place in range(span.start, span.end):
                self.new_chars.append(text.chars[place])
            self.new_ends.append(self.new_chars.size)
        return self.ids.append(self.new_ids.find(key).value)

    cdef tuple finish(self):
        cdef const Char[::1] chars
        cdef int64_t start = 0, end
        cdef list new = []
        if self.new_ends.size:
            chars = self.new_chars.to_array().astype(np.uint32)
            for end in self.new_ends.items[: self.new_ends.size]:
                word = PyUnicode_FromKindAndData(PyUnicode_4BYTE_KIND, &chars[start], end - start)
                new.append(word)
                start = end
        return self.ids.to_array(), self.lengths.to_array(), new


def find_words(strings, Index index, bint lowers, const uint8_t[::1] classes not None):
    if classes.shape[0] != N_CHARS:
        raise ValueError("There must be a class for each character.")
    cdef Texts texts = Texts(strings)
    cdef Lookup found = Lookup(index)
    cdef Py_ssize_t number, start, end, n_before
    cdef Chunk chunk = Chunk(Text(NULL, 0), Span(0, 0), &classes[0])
    with nogil:
        for number in range(texts.size):
            chunk.text, n_before = texts.read(number, lowers), found.ids.size
            chunk.span = next_chunk(chunk.text, 0, chunk.text.length)
            while chunk.span.start < chunk.span.end:
                start = chunk.span.start
                while start < chunk.span.end:
                    end = end_of_token(&chunk, start)
                    found.add(chunk.text, Span(start, end), True)
                    start = end
                chunk.span = next_chunk(chunk.text, start, chunk.text.length)
            found.lengths.append(found.ids.size - n_before)
    return found.finish()


cdef struct Chunk:
    Text text
    Span span
    const uint8_t* classes


cdef inline Char peek(Chunk* chunk, Py_ssize_t place) noexcept nogil:
    """Read a character, or a space outside the chunk."""
    return chunk.text.chars[place] if chunk.span.start <= place < chunk.span.end else 32


cdef inline bint is_a(Chunk* chunk, Py_ssize_t place, uint8_t kind) noexcept nogil:
    return chunk.classes[peek(chunk, place)] & kind


cdef inline Py_ssize_t skip(Chunk* chunk, Py_ssize_t place, uint8_t kind) noexcept nogil:
    while place < chunk.span.end and is_a(chunk, place, kind):
        place += 1
    return place


cdef Py_ssize_t match(Chunk* chunk, Py_ssize_t place, const char* letters) noexcept nogil:
    """Find the end of these letters in any case, or 0. An apostrophe may be a curly one."""
    cdef Char point
    while letters[0]:
        point = peek(chunk, place)
        point = point + 32 if 65 <= point <= 90 else 39 if point == 0x2019 else point
        if point != <Char>letters[0] and (point != 0x17F or letters[0] != c"s"):  # The long s.
            return 0
        place, letters = place + 1, letters + 1
    return place


cdef Py_ssize_t match_word(Chunk* chunk, Py_ssize_t place, const char* letters) noexcept nogil:
    place = match(chunk, place, letters)
    return 0 if is_a(chunk, place, WORD) else place


cdef Py_ssize_t match_groups(
    Chunk* chunk, Py_ssize_t place, uint8_t kind, const char* joiners
) noexcept nogil:
    """Find the end of two or more runs of a kind with a joiner between them, or 0."""
    cdef Py_ssize_t first_end = skip(chunk, place, kind), end = first_end
    while end > place and is_one_of(peek(chunk, end), joiners) and is_a(chunk, end + 1, kind):
        end = skip(chunk, end + 1, kind)
    return end if end > first_end else 0


cdef inline bint is_in_address(Chunk* chunk, Py_ssize_t place) noexcept nogil:
    return is_a(chunk, place, WORD) or is_one_of(peek(chunk, place), ".+-")


cdef Py_ssize_t match_address(Chunk* chunk, Py_ssize_t start) noexcept nogil:
    cdef Py_ssize_t end = (
        match(chunk, start, "http://")
        or match(chunk, start, "https://")
        or match(chunk, start, "www.")
    )
    if 0 < end < chunk.span.end:
        return chunk.span.end
    if peek(chunk, start) == c"@":
        return is_a(chunk, start + 1, WORD) and skip(chunk, start + 1, WORD)
    if is_in_address(chunk, start - 1):
        return 0
    end = start
    while end < chunk.span.end and is_in_address(chunk, end):
        end += 1
    return end > start and peek(chunk, end) == c"@" and match_groups(chunk, end + 1, WORD, ".-")


cdef Py_ssize_t match_clitic(Chunk* chunk, Py_ssize_t start) noexcept nogil:
    return (
        match_word(chunk, start, "n't")
        or match_word(chunk, start, "'s")
        or match_word(chunk, start, "'d")
        or match_word(chunk, start, "'m")
        or match_word(chunk, start, "'ll")
        or match_word(chunk, start, "'re")
        or match_word(chunk, start, "'ve")
    )


cdef inline Py_ssize_t end_of_token(Chunk* chunk, Py_ssize_t start) noexcept nogil:
    """Try the alternatives of the pattern `_TOKEN` in their order."""
    cdef Py_ssize_t word_end = skip(chunk, start, ALPHANUMERIC), end
    if word_end == chunk.span.end or start + 1 == chunk.span.end:
        return chunk.span.end
    end = match_address(chunk, start) or match_groups(chunk, start, DIGIT, ".,:")
    if end:
        return end
    if word_end > start + 1:
        return word_end - 1 if match_word(chunk, word_end - 1, "n't") else word_end
    end = match_clitic(chunk, start)
    if end or word_end > start:
        return end or word_end
    end = start + 1
    while peek(chunk, end) == peek(chunk, start):
        end += 1
    return end


cdef enum Role:
    IN_TERM, SEPARATES, STANDS_ALONE

cdef Role[128] ASCII_ROLES
for code in range(128):
    is_separator = is_punctuation(code) or code in b"\0\t\n\v\f\r "
    ASCII_ROLES[code] = STANDS_ALONE if code in b"?!" else SEPARATES if is_separator else IN_TERM


cdef inline Role role_of(Char point) noexcept nogil:
    if point < 128:
        return ASCII_ROLES[point]
    return STANDS_ALONE if 0x2010 <= point <= 0x2BFF or 0x2E80 <= point <= 0x3FFFF else IN_TERM


def find_term_words(strings, Index index):
    cdef Texts texts = Texts(strings)
    cdef Lookup found = Lookup(index)
    cdef Py_ssize_t number, start, end, n_before
    cdef Text text
    cdef Role role
    cdef Char bits
    with nogil:
        for number in range(texts.size):
            text, end, n_before = texts.read(number, True), 0, found.ids.size
            while end < text.length:
                start, end, bits = end, end + 1, text.chars[end]
                role = role_of(bits)
                while role == IN_TERM and end < text.length and role_of(text.chars[end]) == IN_TERM:
                    bits |= text.chars[end]
                    end += 1
                if role != SEPARATES:
                    found.add(text, Span(start, end), bits >= 128)
            found.lengths.append(found.ids.size - n_before)
    return found.finish()


cdef enum:
    LONGEST_WORD = 100


def find_pieces(strings, Index starting not None, Index following not None):
    cdef Texts texts = Texts(strings)
    cdef Numbers pieces = Numbers(), lengths = Numbers()
    cdef Py_ssize_t number, start, end, limit, n_before
    cdef Text text
    with nogil:
        for number in range(texts.size):
            text, end, n_before = texts.read(number, True), 0, pieces.size
            limit = min(text.length, LONGEST_WORD)
            while end < limit:
                start, end = end, end + 1
                while end < limit and not (
                    is_punctuation(text.chars[start]) or is_punctuation(text.chars[end])
                ):
                    end += 1
                add_pieces(pieces, text, Span(start, end), starting, following)
            lengths.append(pieces.size - n_before)
    return pieces.to_array(), lengths.to_array()


cdef int add_pieces(
    Numbers pieces, Text text, Span part, Index starting, Index following
) except -1 nogil:
    """Add the longest pieces from the left, or none if some character is in no piece."""
    cdef Py_ssize_t start = part.start, end, longest, n_before = pieces.size
    cdef uint64_t state
    cdef int64_t piece = 0
    cdef Slot* slot
    while start < part.end:
        state, longest = FIRST_HASH, start
        for end in range(start, part.end):
            state = mix(state, text.chars[end])
            slot = starting.find(state or 1) if start == part.start else following.find(state or 1)
            if slot.key:
                piece, longest = slot.value, end + 1
        if longest == start:
            pieces.size = n_before
            return 0
        pieces.append(piece)
        start = longest
    return 0


def find_shortened(word, Index index not None):
    cdef Texts texts = Texts((word,))
    cdef Text text = texts.read(0, False)
    cdef Py_ssize_t dropped, place
    cdef uint64_t state
    cdef Slot* slot
    cdef list found = []
    for dropped in range(text.length + 1):
        state = FIRST_HASH
        for place in range(text.length):
            state = state if place == dropped else mix(state, text.chars[place])
        slot = index.find(state or 1)
        if slot.key:
            found.append(slot.value)
    return found
