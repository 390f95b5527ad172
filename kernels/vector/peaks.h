// The bodies of the peak loops, for a file that has defined VECTOR_BYTES.
#pragma once

#include "kernels/peaks.h"

typedef uint64_t words __attribute__((vector_size(VECTOR_BYTES), may_alias));
typedef float floats __attribute__((vector_size(VECTOR_BYTES)));

enum {
#if defined(__aarch64__)
    ACCUMULATORS = 24, // latency times pipes of BFMMLA on Neoverse V2, even without forwarding
#else
    ACCUMULATORS = 12, // latency times pipes on Zen 5 bf16, the longest chain; AVX2 has no room for more
#endif
    LINES_PER_TURN = 4,
};

// Makes the compiler forget what a vector register holds, so that it can neither hoist nor drop the work.
#if defined(MODELLED_INSTRUCTIONS)
#define FORGET(vector) __asm__ volatile("" : "+m"(vector))
#elif defined(__x86_64__)
#define FORGET(vector) __asm__ volatile("" : "+v"(vector))
#else
#define FORGET(vector) __asm__ volatile("" : "+w"(vector))
#endif

#define INLINED static inline __attribute__((always_inline))

INLINED words read_line(const uint8_t *line, enum prefetch_hint hint, int ahead_bytes) {
    if (hint == PREFETCH_L1) __builtin_prefetch(line + ahead_bytes, 0, 3);
    if (hint == PREFETCH_L2) __builtin_prefetch(line + ahead_bytes, 0, 2);
    if (hint == PREFETCH_STREAMING) __builtin_prefetch(line + ahead_bytes, 0, 0);
    words sum = {0};
#pragma GCC unroll 4
    for (int offset = 0; offset < CACHE_LINE; offset += VECTOR_BYTES) sum ^= *(const words *)(line + offset);
    return sum;
}

INLINED uint64_t read_hinted(const uint8_t *memory, size_t bytes, struct read_pattern pattern,
                             enum prefetch_hint hint) {
    size_t length = bytes / pattern.streams;
    words sums[LINES_PER_TURN] = {0};
    for (size_t start = 0; start < length; start += LINES_PER_TURN * CACHE_LINE)
        for (size_t at = start; at < bytes; at += length)
#pragma GCC unroll 4
            for (int line = 0; line < LINES_PER_TURN; line++)
                sums[line] ^= read_line(memory + at + line * CACHE_LINE, hint, pattern.ahead_bytes);
    words sum = sums[0] ^ sums[1] ^ sums[2] ^ sums[3];
    uint64_t result = 0;
    for (int lane = 0; lane < VECTOR_BYTES / 8; lane++) result ^= sum[lane];
    return result;
}

INLINED uint64_t read_all(const uint8_t *memory, size_t bytes, struct read_pattern pattern) {
    switch (pattern.hint) {
    case PREFETCH_L1: return read_hinted(memory, bytes, pattern, PREFETCH_L1);
    case PREFETCH_L2: return read_hinted(memory, bytes, pattern, PREFETCH_L2);
    case PREFETCH_STREAMING: return read_hinted(memory, bytes, pattern, PREFETCH_STREAMING);
    default: return read_hinted(memory, bytes, pattern, PREFETCH_NONE);
    }
}

typedef words multiply_add(words sum, words left, words right);

// `operand_bytes` is the size of one multiplied element.
INLINED double multiply_all(int rounds, multiply_add *step, int operand_bytes) {
    // As bytes, bf16 or fp32 these are ordinary numbers, so no sum is subnormal or infinite.
    words left = (words){0} + 0x3c013c013c013c01, right = left, sums[ACCUMULATORS] = {0};
    FORGET(right);
    for (int round = 0; round < rounds; round++)
#pragma GCC unroll 24
        for (int index = 0; index < ACCUMULATORS; index++) {
            FORGET(left);
            words sum = step(sums[index], left, right);
            FORGET(sum);
            sums[index] = sum;
        }
    return 2.0 * rounds * ACCUMULATORS * VECTOR_BYTES / operand_bytes;
}

INLINED words multiply_add_fp32(words sum, words left, words right) {
    return (words)((floats)sum + (floats)left * (floats)right);
}
