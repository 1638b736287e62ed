# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
# cython: initializedcheck=False, auto_pickle=False
"""The inner loops of prediction, which run without the GIL.

Each public name is the compiled twin of a Python function that is marked `@compiled`, which says
what it does. Arguments are checked here, since they may come from a damaged model.
"""

cimport cython
from cpython.unicode cimport (
    PyUnicode_4BYTE_KIND,
    PyUnicode_DATA,
    PyUnicode_FromKindAndData,
    PyUnicode_GET_LENGTH,
    PyUnicode_KIND,
)
from libc.math cimport INFINITY, exp, expf, logf, sqrtf
from libc.stdint cimport int16_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, realloc
from libc.string cimport memcpy, memset

from importlib import import_module

import numpy as np

ctypedef uint32_t Char

cdef extern from "Python.h" nogil:
    Char PyUnicode_READ(int kind, void* data, Py_ssize_t index)
    bint Py_UNICODE_ISSPACE(Char point)
    bint Py_UNICODE_ISDECIMAL(Char point)
    bint Py_UNICODE_ISLOWER(Char point)
    Char Py_UNICODE_TOLOWER(Char point)

cdef extern from "_loops.h" nogil:
    void prefetch(const void* address)
    void add_floats(float* total, const float* row, float factor, Py_ssize_t size)
    void add_shorts(float* total, const int16_t* row, float factor, Py_ssize_t size)
    void add_bytes(float* total, const signed char* row, float factor, Py_ssize_t size)
    float dot(const float* a, const float* b, Py_ssize_t size)
    void add_rows(int16_t* total, const int16_t* a, const int16_t* b, Py_ssize_t size)
    void raise_to(int16_t* peaks, const int16_t* row, Py_ssize_t size)
    void rectify(float* sums, float scale, const float* bias, Py_ssize_t size)

cdef enum:
    CACHE_LINE = 64
    N_CHARS = 0x110000
    FIRST_HASH = 0x7F4A7C15


# Strings, lists and hash tables that can be used without the GIL.

cdef struct Text:
    const Char* chars
    Py_ssize_t length

cdef struct String:
    void* data
    int kind
    Py_ssize_t length

cdef struct Span:
    Py_ssize_t start
    Py_ssize_t end


cdef inline Char lower(Char point) noexcept nogil:
    return Py_UNICODE_TOLOWER(point) if point >= 128 else point + 32 * (65 <= point <= 90)


@cython.final
cdef class Texts:
    """Holds strings, and gives the characters of one at a time to code without the GIL."""

    cdef tuple strings
    cdef String* items
    cdef Char* chars
    cdef Py_ssize_t size

    def __cinit__(self, strings):
        cdef Py_ssize_t number, longest = 0
        self.strings = tuple(strings)
        self.size = len(self.strings)
        self.items = <String*>allocate(self.size, sizeof(String))
        for number, string in enumerate(self.strings):
            if not isinstance(string, str):
                raise TypeError(f"A text must be a string, not {string!r}.")
            self.items[number] = String(
                PyUnicode_DATA(string), PyUnicode_KIND(string), PyUnicode_GET_LENGTH(string)
            )
            longest = max(longest, self.items[number].length)
        self.chars = <Char*>allocate(longest, sizeof(Char))

    def __dealloc__(self):
        free(self.items)
        free(self.chars)

    cdef inline Char char_at(self, Py_ssize_t number, Py_ssize_t place) noexcept nogil:
        return PyUnicode_READ(self.items[number].kind, self.items[number].data, place)

    cdef Text read(self, Py_ssize_t number, bint lowers) noexcept nogil:
        """Copy a string's characters, in lower case if asked, over those of the last one read."""
        cdef String string = self.items[number]
        cdef Char* chars = self.chars
        cdef Char point
        cdef Py_ssize_t place
        for place in range(string.length):
            point = PyUnicode_READ(string.kind, string.data, place)
            chars[place] = lower(point) if lowers else point
        return Text(chars, string.length)


@cython.final
cdef class Numbers:
    """A list of integers that grows."""

    cdef int64_t* items
    cdef Py_ssize_t size, capacity

    def __dealloc__(self):
        free(self.items)

    cdef inline int append(self, int64_t value) except -1 nogil:
        if self.size == self.capacity:
            self.grow()
        self.items[self.size] = value
        self.size += 1
        return 0

    cdef int grow(self) except -1 nogil:
        cdef void* items = realloc(self.items, (2 * self.capacity + 64) * sizeof(int64_t))
        if items == NULL:
            with gil:
                raise MemoryError()
        self.items, self.capacity = <int64_t*>items, 2 * self.capacity + 64
        return 0

    cdef to_array(self):
        array = np.empty(self.size, np.int64)
        cdef int64_t[::1] items = array
        if self.size:
            memcpy(&items[0], self.items, self.size * sizeof(int64_t))
        return array


cdef void* allocate(size_t count, size_t size) except NULL nogil:
    cdef void* memory = calloc(count + 1, size)
    if memory == NULL:
        with gil:
            raise MemoryError()
    return memory


cdef inline uint64_t mix(uint64_t state, uint64_t value) noexcept nogil:
    state = (state ^ value) * 0x9E3779B97F4A7C15ULL
    return state ^ (state >> 32)


cdef inline uint64_t hash_span(Text text, Span span) noexcept nogil:
    cdef uint64_t state = FIRST_HASH
    cdef Py_ssize_t place
    for place in range(span.start, span.end):
        state = mix(state, text.chars[place])
    return state or 1


cdef inline uint64_t hash_number(int64_t number) noexcept nogil:
    return mix(~0ULL, number) or 1


cdef struct Slot:
    uint64_t key  # 0 in an empty slot.
    int64_t value


@cython.final
cdef class Index:
    """Maps strings or integers to integers, by their 64-bit hashes."""

    cdef Slot* slots
    cdef size_t n_slots, n_items

    def __cinit__(self, mapping=None):
        self.slots, self.n_slots = <Slot*>allocate(16, sizeof(Slot)), 16
        mapping = dict(mapping or {})
        cdef Texts words = Texts(key if isinstance(key, str) else "" for key in mapping)
        cdef Text word
        for number, (key, value) in enumerate(mapping.items()):
            if isinstance(key, str):
                word = words.read(number, False)
                self.put(hash_span(word, Span(0, word.length)), value)
            else:
                self.put(hash_number(key), value)

    def __dealloc__(self):
        free(self.slots)

    def __reduce__(self):
        # An export has this module under another name than the one that the class was built with.
        restore = import_module(".kernel", __package__).restore_index
        return restore, (), [(s.key, s.value) for s in self.slots[: self.n_slots] if s.key]

    def __setstate__(self, items):
        for key, value in items:
            self.put(key, value)

    cdef inline Slot* find(self, uint64_t key) noexcept nogil:
        cdef size_t place = key & (self.n_slots - 1)
        while self.slots[place].key and self.slots[place].key != key:
            place = (place + 1) & (self.n_slots - 1)
        return &self.slots[place]

    cdef inline int64_t get(self, uint64_t key, int64_t default) noexcept nogil:
        cdef Slot* slot = self.find(key)
        return slot.value if slot.key else default

    cdef int put(self, uint64_t key, int64_t value) except -1 nogil:
        cdef Slot* old = self.slots
        cdef size_t place
        if 2 * self.n_items >= self.n_slots:
            self.slots = <Slot*>allocate(2 * self.n_slots, sizeof(Slot))
            self.n_slots *= 2
            for place in range(self.n_slots // 2):
                if old[place].key:
                    self.find(old[place].key)[0] = old[place]
            free(old)
        self.n_items += not self.find(key).key
        self.find(key)[0] = Slot(key, value)
        return 0


def make_index(mapping):
    return Index(mapping)


cdef inline bint is_one_of(Char point, const char* ascii) noexcept nogil:
    while ascii[0] and <Char>ascii[0] != point:
        ascii += 1
    return ascii[0] != 0


cdef inline bint is_punctuation(Char point) noexcept nogil:
    return 33 <= point <= 47 or 58 <= point <= 64 or 91 <= point <= 96 or 123 <= point <= 126


cdef inline Py_ssize_t skip_spaces(Text text, Py_ssize_t place, Py_ssize_t limit) noexcept nogil:
    while place < limit and Py_UNICODE_ISSPACE(text.chars[place]):
        place += 1
    return place


cdef inline Span next_chunk(Text text, Py_ssize_t start, Py_ssize_t limit) noexcept nogil:
    """Find the next run without white space. It is empty if there is none."""
    start = skip_spaces(text, start, limit)
    cdef Py_ssize_t end = start
    while end < limit and not Py_UNICODE_ISSPACE(text.chars[end]):
        end += 1
    return Span(start, end)


include "_words.pxi"
include "_passages.pxi"
include "_scores.pxi"
