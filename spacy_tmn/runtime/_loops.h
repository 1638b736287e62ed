/* The kernel's loops over a row, written so that compilers vectorise them.

Where the loader can choose, each is built both for AVX2 and for any processor. Both versions add
in the same order, and so give the same numbers. */

#include <stddef.h>
#include <stdint.h>

#if defined(__x86_64__) && defined(__GLIBC__) && defined(__GNUC__) && !defined(__clang__)
#define LOOP static __attribute__((target_clones("avx2", "default")))
#else
#define LOOP static inline
#endif

#if defined(__GNUC__)
#define prefetch(address) __builtin_prefetch(address)
#else
#define prefetch(address)
#endif

#define N_LANES 32

LOOP void add_floats(float *total, const float *row, float factor, ptrdiff_t size) {
    for (ptrdiff_t n = 0; n < size; n++)
        total[n] += factor * row[n];
}

LOOP void add_shorts(float *total, const int16_t *row, float factor, ptrdiff_t size) {
    for (ptrdiff_t n = 0; n < size; n++)
        total[n] += factor * row[n];
}

LOOP void add_bytes(float *total, const signed char *row, float factor, ptrdiff_t size) {
    for (ptrdiff_t n = 0; n < size; n++)
        total[n] += factor * row[n];
}

/* A compiler may not reorder one sum, but it vectorises several. */
LOOP float dot(const float *a, const float *b, ptrdiff_t size) {
    float totals[N_LANES] = {0};
    ptrdiff_t start = 0;
    for (; start + N_LANES <= size; start += N_LANES)
        for (int n = 0; n < N_LANES; n++)
            totals[n] += a[start + n] * b[start + n];
    float total = 0;
    for (; start < size; start++)
        total += a[start] * b[start];
    float eighths[8];
    for (int n = 0; n < 8; n++)
        eighths[n] = (totals[n] + totals[n + 8]) + (totals[n + 16] + totals[n + 24]);
    for (int n = 0; n < 4; n++)
        total += eighths[n] + eighths[n + 4];
    return total;
}

LOOP void add_rows(int16_t *total, const int16_t *a, const int16_t *b, ptrdiff_t size) {
    for (ptrdiff_t n = 0; n < size; n++)
        total[n] = a[n] + b[n];
}

LOOP void raise_to(int16_t *peaks, const int16_t *row, ptrdiff_t size) {
    for (ptrdiff_t n = 0; n < size; n++)
        peaks[n] = row[n] > peaks[n] ? row[n] : peaks[n];
}

LOOP void rectify(float *sums, float scale, const float *bias, ptrdiff_t size) {
    for (ptrdiff_t n = 0; n < size; n++) {
        float value = scale * sums[n] + bias[n];
        sums[n] = value > 0 ? value : 0;
    }
}
