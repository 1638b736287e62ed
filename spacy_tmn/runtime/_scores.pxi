# From the rows of texts' words to their scores. See network.py and terms.py.

cdef float RUNNER_UP_SHARE = 0.25, UNSEEN_PENALTY = 2.8

ctypedef fused Number:
    float
    int16_t
    cython.schar


cdef inline void add_scaled(
    float* total, const Number* row, float factor, Py_ssize_t size
) noexcept nogil:
    if Number is float:
        add_floats(total, row, factor, size)
    elif Number is int16_t:
        add_shorts(total, row, factor, size)
    else:
        add_bytes(total, row, factor, size)


cdef inline void prefetch_row(const void* row, size_t n_bytes) noexcept nogil:
    cdef size_t line
    for line in range(n_bytes // CACHE_LINE):
        prefetch(<const char*>row + line * CACHE_LINE)


cdef int check_rows(const int64_t[::1] rows, const int64_t[::1] lengths, int64_t n_rows) except -1:
    """Check that the texts' lengths add up to their rows, and that a table has all of those."""
    cdef int64_t n_left = rows.shape[0]
    cdef Py_ssize_t n
    for n in range(lengths.shape[0]):
        if not 0 <= lengths[n] <= n_left:
            raise ValueError("The texts are longer than their rows.")
        n_left -= lengths[n]
    for n in range(rows.shape[0]):
        if rows[n] >= n_rows:
            raise IndexError(f"The table has no row {rows[n]}.")
    return 0


def sum_rows(
    const Number[:, ::1] table not None,
    const int64_t[::1] rows not None,
    const int64_t[::1] lengths not None,
    const float[::1] scales=None,
):
    check_rows(rows, lengths, table.shape[0])
    if scales is not None and scales.shape[0] != table.shape[0]:
        raise ValueError("There must be a scale for each row.")
    cdef Py_ssize_t text, place, start = 0, width = table.shape[1]
    cdef bint has_scales = scales is not None
    result = np.zeros((lengths.shape[0], width), np.float32)
    cdef float[:, ::1] sums = result
    with nogil:
        for text in range(lengths.shape[0]):
            for place in range(start, start + lengths[text]):
                if rows[place] >= 0:
                    add_scaled(
                        &sums[text, 0],
                        &table[rows[place], 0],
                        scales[rows[place]] if has_scales else 1,
                        width
                    )
            start += lengths[text]
    return result


def softmax(logits):
    result = np.array(logits, np.float64, order="C")
    cdef double[:, ::1] probs = result
    cdef Py_ssize_t row, n
    cdef double top, total
    with nogil:
        for row in range(probs.shape[0]):
            top, total = -INFINITY, 0
            for n in range(probs.shape[1]):
                top = max(top, probs[row, n])
            for n in range(probs.shape[1]):
                probs[row, n] = exp(probs[row, n] - top)
                total += probs[row, n]
            for n in range(probs.shape[1]):
                probs[row, n] /= total
    return result


@cython.final
cdef class Scorer:
    cdef const int64_t[::1] windows
    cdef const int16_t[:, ::1] topic_rows
    cdef const float[::1] topic_units, hidden_bias, mean_bias, mean_mixture, bias
    cdef const float[:, ::1] to_mean, output
    cdef bint multi_label
    cdef Py_ssize_t n_blocks, n_filters, n_pooled, n_hidden, n_topics, n_labels

    def __cinit__(
        self,
        windows,
        topic_rows,
        topic_units,
        hidden_bias,
        to_mean,
        mean_bias,
        mean_mixture,
        output,
        bias,
        multi_label,
    ):
        self.n_hidden, self.n_topics = to_mean.shape
        self.n_labels, self.n_pooled = len(output), output.shape[1] - self.n_topics
        self.n_blocks, self.n_filters = sum(windows.tolist()), self.n_pooled // max(1, len(windows))
        if not (
            min(windows) > 0 < self.n_filters
            and self.n_filters * len(windows) == self.n_pooled
            and topic_rows.shape[1] == len(topic_units) >= self.n_hidden + self.n_topics
            and len(mean_bias) == len(mean_mixture) == self.n_topics > 0
            and (len(hidden_bias), len(bias)) == (self.n_hidden, self.n_labels)
        ):
            raise ValueError("The sizes of the network's weights do not fit together.")
        self.windows, self.topic_rows, self.topic_units = windows, topic_rows, topic_units
        self.hidden_bias, self.to_mean, self.mean_bias = hidden_bias, to_mean.T.copy(), mean_bias
        self.mean_mixture, self.output, self.bias = mean_mixture, output, bias
        self.multi_label = multi_label

    def __call__(
        self,
        const int16_t[:, :, ::1] products not None,
        const float[:, ::1] addends not None,
        const int64_t[::1] rows not None,
        const int64_t[::1] topic_ids not None,
        const int64_t[::1] lengths not None,
    ):
        check_rows(rows, lengths, min(products.shape[0], addends.shape[0]))
        check_rows(topic_ids, lengths, self.topic_rows.shape[0])
        cdef Py_ssize_t n_texts = lengths.shape[0], n_addends = 2 * self.n_labels + 3
        if not (
            products.shape[1] == self.n_blocks
            and products.shape[2] == self.n_filters
            and addends.shape[1] == n_addends
        ):
            raise ValueError("The table does not fit the network.")
        results = (
            np.empty((n_texts, self.n_labels), np.float32),
            np.empty((n_texts, self.n_topics), np.float32),
            np.empty(n_texts, bool),
            np.empty(n_texts, bool),
            np.empty(n_texts, np.float32),
        )
        cdef float[:, ::1] logits = results[0], mixtures = results[1]
        cdef uint8_t[::1] has_words = results[2], has_topic_words = results[3]
        cdef float[::1] familiarity = results[4]

        cdef Py_ssize_t n_sums = 2 * (self.n_blocks + self.windows.shape[0]) * self.n_filters
        cdef Py_ssize_t n_floats = self.output.shape[1] + n_addends + self.topic_rows.shape[1]
        cdef float* features = <float*>allocate(n_floats + n_sums + self.n_pooled, sizeof(float))
        cdef float* sums = features + self.output.shape[1]
        cdef float* topic_sums = sums + n_addends
        cdef int16_t* peaks = <int16_t*>(features + n_floats)
        cdef Py_ssize_t text, place, n, width = self.topic_rows.shape[1]
        cdef Span span = Span(0, 0)
        with nogil:
            for text in range(n_texts):
                span = Span(span.end, span.end + lengths[text])
                memset(sums, 0, (n_addends + self.topic_rows.shape[1]) * sizeof(float))
                has_topic_words[text] = False
                for place in range(span.start, span.end):
                    if rows[place] >= 0:
                        add_scaled(sums, &addends[rows[place], 0], 1, n_addends)
                    if place + 2 < topic_ids.shape[0] and topic_ids[place + 2] >= 0:
                        prefetch_row(&self.topic_rows[topic_ids[place + 2], 0], 2 * width)
                    if topic_ids[place] >= 0:
                        has_topic_words[text] = True
                        add_shorts(topic_sums, &self.topic_rows[topic_ids[place], 0], 1, width)
                if has_topic_words[text]:
                    self.mix(topic_sums, &mixtures[text, 0])
                else:
                    memcpy(&mixtures[text, 0], &self.mean_mixture[0], self.n_topics * sizeof(float))
                self.pool(
                    &products[0, 0, 0], &rows[0], rows.shape[0], span, peaks, peaks + self.n_pooled
                )
                for n in range(self.n_pooled):
                    features[n] = peaks[n]
                memcpy(features + self.n_pooled, &mixtures[text, 0], self.n_topics * sizeof(float))
                familiarity[text] = self.classify(features, sums, &logits[text, 0])
                has_words[text] = sums[n_addends - 1] > 0
        free(features)
        return results

    cdef void pool(
        self,
        const int16_t* products,
        const int64_t* rows,
        Py_ssize_t n_rows,
        Span text,
        int16_t* peaks,
        int16_t* sums
    ) noexcept nogil:
        """Block n of a window's `sums` is its output for the place n words from now.

        After each window's blocks comes one of zeros. Two such arrays take turns.
        """
        cdef Py_ssize_t size = self.n_filters, n_windows = self.windows.shape[0]
        cdef Py_ssize_t row_size = self.n_blocks * size, place, window, first, block
        cdef int16_t* earlier = sums + row_size + n_windows * size
        cdef int16_t* own
        memset(peaks, 0, self.n_pooled * sizeof(int16_t))
        memset(sums, 0, (earlier - sums) * sizeof(int16_t))
        for place in range(text.start, text.end):
            if rows[place] <= 0:
                continue
            if place + 1 < n_rows and rows[place + 1] > 0:
                prefetch_row(products + rows[place + 1] * row_size, row_size * sizeof(int16_t))
            sums, earlier, first = earlier, sums, 0
            for window in range(n_windows):
                own = sums + (first + window) * size
                add_rows(
                    own,
                    products + rows[place] * row_size + first * size,
                    earlier + (first + window + 1) * size,
                    self.windows[window] * size,
                )
                raise_to(peaks + window * size, own, size)
                first += self.windows[window]
        first = 0
        for window in range(n_windows):  # The outputs for places beyond the last word.
            for block in range(first + 1, first + self.windows[window]):
                raise_to(peaks + window * size, sums + block * size, size)
            first += self.windows[window] + 1

    cdef void mix(self, float* sums, float* mixture) noexcept nogil:
        cdef Py_ssize_t width = self.topic_rows.shape[1] - self.n_hidden - self.n_topics, n
        cdef const float* units = &self.topic_units[0]
        for n in range(self.topic_rows.shape[1]):
            sums[n] *= units[n]
        cdef float scale = 1 / max(sqrtf(dot(sums, sums, width)), 1e-12)
        cdef float top = -INFINITY, total = 0
        memcpy(mixture, &self.mean_bias[0], self.n_topics * sizeof(float))
        add_scaled(mixture, sums + width + self.n_hidden, scale, self.n_topics)
        rectify(sums + width, scale, &self.hidden_bias[0], self.n_hidden)
        for n in range(self.n_topics):
            mixture[n] += dot(sums + width, &self.to_mean[n, 0], self.n_hidden)
            top = max(top, mixture[n])
        for n in range(self.n_topics):
            mixture[n] = expf(mixture[n] - top)
            total += mixture[n]
        for n in range(self.n_topics):
            mixture[n] /= total

    cdef float classify(
        self, const float* features, const float* sums, float* logits
    ) noexcept nogil:
        """Write a text's logits, and return its familiarity."""
        cdef Py_ssize_t n_labels = self.n_labels, n
        cdef const float* novelties = sums + 2 * n_labels
        cdef float size = max(novelties[2], 1), top = -INFINITY, runner_up = -INFINITY, total = 0
        for n in range(n_labels):
            logits[n] = dot(features, &self.output[n, 0], self.output.shape[1]) + self.bias[n]
            logits[n] += sums[n] / sqrtf(size) + sums[n_labels + n] / size
            top, runner_up = max(top, logits[n]), max(runner_up, min(top, logits[n]))
            total += logits[n]
        if not n_labels:
            top = 0
        elif not self.multi_label:
            top -= RUNNER_UP_SHARE * runner_up + (1 - RUNNER_UP_SHARE) * total / n_labels
        return top - UNSEEN_PENALTY * novelties[1] / max(novelties[0], 1e-6)


def score_terms(
    const int64_t[::1] ids not None,
    const int64_t[::1] lengths not None,
    Index terms not None,
    int64_t base,
    int64_t offset,
    const float[::1] idf not None,
    const float[:, ::1] weights not None,
):
    check_rows(ids, lengths, base)
    if idf.shape[0] != weights.shape[0] or not 0 < base < 2**30 or not 0 <= offset < 2**62:
        raise ValueError("The terms do not fit their weights.")
    result = np.zeros((lengths.shape[0], weights.shape[1]), np.float32)
    cdef float[:, ::1] scores = result
    cdef Numbers found = Numbers()
    cdef Py_ssize_t text, place, start = 0, label
    cdef int64_t term, before
    cdef int n_words
    cdef float value, norm
    cdef uint32_t[::1] counts = np.zeros(idf.shape[0], np.uint32)
    with nogil:
        for text in range(lengths.shape[0]):
            found.size = before = 0
            for place in range(start, start + lengths[text]):
                for n_words in range(1, (ids[place] > 0) * (2 + (before > 0))):
                    term = terms.get(
                        hash_number(offset + (n_words - 1) * before * base + ids[place]), -1
                    )
                    if 0 <= term < idf.shape[0]:
                        if not counts[term]:
                            found.append(term)
                        counts[term] += 1
                before = max(0, ids[place])
            start += lengths[text]

            norm = 0
            for place in range(found.size):
                term = found.items[place]
                value = idf[term] * (1 + logf(counts[term]) if counts[term] > 1 else 1)
                add_scaled(&scores[text, 0], &weights[term, 0], value, weights.shape[1])
                norm += value * value
                counts[term] = 0
            for label in range(weights.shape[1] if norm else 0):
                scores[text, label] /= sqrtf(norm)
    return result
