# Cutting texts into passages. See passages.py.

cdef enum:
    LONGEST_PASSAGE = 300
    WRAPPED_FROM = 45
    PROSE_WORDS = 12
    FENCED_PROSE_WORDS = 8
    LEAST_KEY_WORDS = 3
    N_COLUMNS = 11
    KEY_COLUMN = 3
    N_WORDS_COLUMN = 4
    IS_LOG_COLUMN = 9

cdef uint32_t[256] CRC_TABLE
for code in range(256):
    remainder = code
    for _ in range(8):
        remainder = remainder >> 1 ^ 0xEDB88320 * (remainder & 1)
    CRC_TABLE[code] = remainder


cdef struct Words:
    int64_t count
    int64_t n_chars  # With a space between each two.
    uint32_t checksum


cdef inline void add_to_checksum(uint32_t* checksum, Char point) noexcept nogil:
    """Go on with a CRC-32 by the character's bytes in UTF-8."""
    cdef int n_more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000)
    cdef uint8_t byte = point if not n_more else (0xF80 >> n_more) | (point >> 6 * n_more)
    while True:
        checksum[0] = CRC_TABLE[(checksum[0] ^ byte) & 0xFF] ^ (checksum[0] >> 8)
        if not n_more:
            return
        n_more -= 1
        byte = 0x80 | (point >> 6 * n_more) & 0x3F


cdef inline bint is_unspaced(Char point) noexcept nogil:
    return (
        0x0E00 <= point <= 0x0EFF
        or 0x1000 <= point <= 0x109F
        or 0x1780 <= point <= 0x17FF
        or 0x2E80 <= point <= 0x9FFF
    )


cdef inline bint has_unspaced(Text text, Span span) noexcept nogil:
    cdef Py_ssize_t place
    for place in range(span.start, span.end):
        if is_unspaced(text.chars[place]):
            return True
    return False


cdef inline Span next_unspaced(Text text, Py_ssize_t start, Py_ssize_t limit) noexcept nogil:
    while start < limit and not is_unspaced(text.chars[start]):
        start += 1
    cdef Py_ssize_t end = start
    while end < limit and is_unspaced(text.chars[end]):
        end += 1
    return Span(start, end)


cdef inline Py_ssize_t skip_letters(Text text, Py_ssize_t place, Py_ssize_t limit) noexcept nogil:
    cdef Char point
    while place < limit:
        point = text.chars[place]
        if not 97 <= point <= 122 and (is_punctuation(point) or Py_UNICODE_ISDECIMAL(point)):
            break
        place += 1
    return place


cdef inline Py_ssize_t skip_signs(
    Text text, Py_ssize_t place, Py_ssize_t limit, const char* signs
) noexcept nogil:
    while place < limit and text.chars[place] < 96 and is_one_of(text.chars[place], signs):
        place += 1
    return place


cdef inline Span plain_word(Text text, Span chunk) noexcept nogil:
    """Find the `_PLAIN_WORD` that a chunk is. It is empty if there is none."""
    cdef Py_ssize_t limit = min(chunk.start + 3, chunk.end)
    cdef Py_ssize_t start = skip_signs(text, chunk.start, limit, "([\"'*_#>")
    cdef Py_ssize_t end = skip_letters(text, start, chunk.end), joined
    if start < end < chunk.end and is_one_of(text.chars[end], "'/-"):
        joined = skip_letters(text, end + 1, chunk.end)
        end = joined if joined > end + 1 else end
    if chunk.end - end > 5 or skip_signs(text, end, chunk.end, ")]\"'*_.,:;!?-") < chunk.end:
        return Span(start, start)
    return Span(start, end)


cdef Words count_words(Text text, Span sentence) noexcept nogil:
    cdef Words words = Words(0, 0, 0xFFFFFFFFU)
    cdef bint is_run = has_unspaced(text, sentence)
    cdef Span part = Span(0, sentence.start), word
    cdef Py_ssize_t place
    while part.end < sentence.end:
        if is_run:
            word = part = next_unspaced(text, part.end, sentence.end)
        else:
            part = next_chunk(text, part.end, sentence.end)
            word = plain_word(text, part)
        if word.start < word.end:
            if words.count:
                add_to_checksum(&words.checksum, 32)
            for place in range(word.start, word.end):
                add_to_checksum(&words.checksum, text.chars[place])
            words.count += 1
            words.n_chars += word.end - word.start + 1
    return words


cdef Py_ssize_t end_of_sentence(Text text, Py_ssize_t start, Py_ssize_t limit) noexcept nogil:
    cdef Py_ssize_t end = start
    cdef Char point
    while end < min(limit, start + LONGEST_PASSAGE):
        point, end = text.chars[end], end + 1
        if end == limit or point == 0x3002 or point == 0xFF01 or point == 0xFF1F:
            return end
        if (point == c"." or point == c"!" or point == c"?") and text.chars[end] == c" ":
            return end
    while end < limit and not Py_UNICODE_ISSPACE(text.chars[end]):
        end += 1
    return end


cdef Span next_cell(Text text, Py_ssize_t start, Py_ssize_t limit) noexcept nogil:
    while start < limit and (Py_UNICODE_ISSPACE(text.chars[start]) or text.chars[start] == c"|"):
        start += 1
    cdef Py_ssize_t end = start
    while end < limit and text.chars[end] != c"|" and text.chars[end] != c"\t":
        end += 1
        if text.chars[end - 1] == c":" and end < limit and Py_UNICODE_ISSPACE(text.chars[end]):
            break
    return Span(start, end)


cdef bint is_above_quote(Text text, Py_ssize_t place) noexcept nogil:
    cdef int n_breaks = 0
    while place < text.length and Py_UNICODE_ISSPACE(text.chars[place]) and n_breaks <= 2:
        n_breaks += text.chars[place] == c"\n"
        place += 1
    return place < text.length and n_breaks <= 2 and text.chars[place] == c">"


cdef struct Line:
    int64_t owner
    int64_t number
    int64_t depth
    bint is_fenced
    bint continues
    Span bare


@cython.final
cdef class PassageCutter:
    cdef Index scores
    cdef int64_t default
    cdef Numbers rows

    def __cinit__(self, Index scores not None, int64_t default):
        self.scores, self.default, self.rows = scores, default, Numbers()

    cdef int cut_text(self, Texts texts, int64_t owner) except -1 nogil:
        cdef Text text = texts.read(owner, True)
        cdef Line line = Line(owner, 0, 0, False, False, Span(0, 0))
        cdef Py_ssize_t place = 0, start, end
        cdef int64_t open_depth = -1
        cdef Char point
        while place < text.length:
            line.depth = 0
            while place < text.length:
                point = text.chars[place]
                if point == c"\n" or not (point == c">" or Py_UNICODE_ISSPACE(point)):
                    break
                line.depth += point == c">"
                place += 1
            start = place
            while place < text.length and text.chars[place] != c"\n":
                place += 1
            end = place
            while end > start and Py_UNICODE_ISSPACE(text.chars[end - 1]):
                end -= 1

            line.bare = Span(start, end)
            line.continues = line.depth == open_depth and start < end
            line.continues = line.continues and Py_UNICODE_ISLOWER(texts.char_at(owner, start))
            open_depth = line.depth if end - start >= WRAPPED_FROM else -1
            if start < end:
                line.depth += text.chars[end - 1] == c":" and is_above_quote(text, place)
                line.is_fenced ^= end - start >= 3 and (
                    text.chars[start] == text.chars[start + 1] == text.chars[start + 2] == c"`"
                )
                self.cut_line(text, line)
            line.number += 1
            place += 1
        return 0

    cdef int cut_line(self, Text text, Line line) except -1 nogil:
        cdef Py_ssize_t first_row = self.rows.size, limit = line.bare.end, row
        cdef int64_t n_words = 0, n_plain = 0, n_chars = limit - line.bare.start
        cdef Span sentence = Span(0, line.bare.start), cell
        cdef Words words
        cdef int64_t* columns
        while sentence.end < limit:
            sentence.start = skip_spaces(text, sentence.end, limit)
            sentence.end = end_of_sentence(text, sentence.start, limit)
            words = count_words(text, sentence)
            n_words += words.count
            n_plain += words.n_chars
            cell = next_cell(text, sentence.start, sentence.end)
            while cell.start < cell.end:
                self.add_row(text, line, cell, words)
                line.continues = False
                cell = next_cell(text, cell.end, sentence.end)

        n_plain -= n_words > 0
        cdef bint is_prose = n_words >= PROSE_WORDS or 2 * n_plain >= n_chars
        if line.is_fenced:
            is_prose = n_words >= FENCED_PROSE_WORDS and 10 * n_plain >= 7 * n_chars
        for row in range(first_row // N_COLUMNS, self.rows.size // N_COLUMNS):
            columns = self.rows.items + row * N_COLUMNS
            columns[IS_LOG_COLUMN] = line.number > 0 and not is_prose
            if columns[N_WORDS_COLUMN] < min(LEAST_KEY_WORDS, n_words):
                columns[KEY_COLUMN] = 0
        return 0

    cdef int add_row(self, Text text, Line line, Span cell, Words words) except -1 nogil:
        cdef int64_t size = 0, salience = 0
        cdef Py_ssize_t place
        cdef Span chunk = next_chunk(text, cell.start, cell.end), word
        if has_unspaced(text, cell):
            for place in range(cell.start, cell.end):
                if is_unspaced(text.chars[place]):
                    size += 1
                    salience += self.scores.get(
                        hash_span(text, Span(place, place + 1)), self.default
                    )
            size = (size + 1) // 2
        else:
            while chunk.start < chunk.end:
                size += 1
                word = plain_word(text, chunk)
                if word.start < word.end:
                    salience += self.scores.get(hash_span(text, word), self.default)
                chunk = next_chunk(text, chunk.end, cell.end)
        cdef int64_t[N_COLUMNS] row = [
            line.owner, cell.start, cell.end, <uint32_t>~words.checksum, words.count,
            size, salience, line.depth, line.number, False, line.continues,
        ]
        for place in range(N_COLUMNS):
            self.rows.append(row[place])
        return 0


def cut_passages(strings, Index scores, int64_t default):
    cdef Texts texts = Texts(strings)
    cdef PassageCutter cutter = PassageCutter(scores, default)
    cdef Py_ssize_t owner
    with nogil:
        for owner in range(texts.size):
            cutter.cut_text(texts, owner)
    return cutter.rows.to_array().reshape(-1, N_COLUMNS)
