// The bodies of the loops of kernels/peaks.h.
#pragma once

#include "kernels/peaks.h"
#include "kernels/vector/isa.h"

enum {
#if defined(__aarch64__)
    ACCUMULATORS = 24, // latency times pipes of BFMMLA on Neoverse V2, even without forwarding
#else
    ACCUMULATORS = 12, // latency times pipes on Zen 5 bf16, the longest chain; AVX2 has no room for more
#endif
    LINES_PER_TURN = 4,
};

// Makes the compiler forget what a vector register holds, so that it can neither hoist nor drop the work.
#if defined(EMULATED_INSTRUCTIONS)
#define FORGET(vector) __asm__ volatile("" : "+m"(vector))
#elif defined(__x86_64__)
#define FORGET(vector) __asm__ volatile("" : "+v"(vector))
#else
#define FORGET(vector) __asm__ volatile("" : "+w"(vector))
#endif

#define ALWAYS_INLINE static inline __attribute__((always_inline))

ALWAYS_INLINE u64x read_line(const uint8_t *line, enum prefetch_hint hint, int ahead_bytes) {
    if (hint == PREFETCH_L1) __builtin_prefetch(line + ahead_bytes, 0, 3);
    if (hint == PREFETCH_L2) __builtin_prefetch(line + ahead_bytes, 0, 2);
    if (hint == PREFETCH_STREAMING) __builtin_prefetch(line + ahead_bytes, 0, 0);
    u64x sum = {0};
#pragma GCC unroll 4
    for (int offset = 0; offset < CACHE_LINE; offset += VECTOR_BYTES) sum ^= *(const u64x *)(line + offset);
    return sum;
}

ALWAYS_INLINE uint64_t read_hinted(const uint8_t *memory, size_t bytes, struct read_pattern pattern,
                                   enum prefetch_hint hint) {
    size_t length = bytes / pattern.streams;
    u64x sums[LINES_PER_TURN] = {0};
    for (size_t start = 0; start < length; start += LINES_PER_TURN * CACHE_LINE)
        for (size_t at = start; at < bytes; at += length)
#pragma GCC unroll 4
            for (int line = 0; line < LINES_PER_TURN; line++)
                sums[line] ^= read_line(memory + at + line * CACHE_LINE, hint, pattern.ahead_bytes);
    u64x sum = sums[0] ^ sums[1] ^ sums[2] ^ sums[3];
    uint64_t result = 0;
    for (int lane = 0; lane < VECTOR_BYTES / 8; lane++) result ^= sum[lane];
    return result;
}

ALWAYS_INLINE uint64_t read_all(const uint8_t *memory, size_t bytes, struct read_pattern pattern) {
    switch (pattern.hint) {
    case PREFETCH_L1: return read_hinted(memory, bytes, pattern, PREFETCH_L1);
    case PREFETCH_L2: return read_hinted(memory, bytes, pattern, PREFETCH_L2);
    case PREFETCH_STREAMING: return read_hinted(memory, bytes, pattern, PREFETCH_STREAMING);
    default: return read_hinted(memory, bytes, pattern, PREFETCH_NONE);
    }
}

typedef u32x peak_step(u32x sum, u32x left, u32x right);

ALWAYS_INLINE void repeat_step(int rounds, peak_step *step) {
    // As bytes, bf16 or fp32 these are ordinary numbers, so no sum is subnormal or infinite.
    u32x left = (u32x){0} + 0x3c013c01, right = left, sums[ACCUMULATORS] = {0};
    FORGET(right);
    for (int round = 0; round < rounds; round++)
#pragma GCC unroll 24
        for (int index = 0; index < ACCUMULATORS; index++) {
            FORGET(left);
            u32x sum = step(sums[index], left, right);
            FORGET(sum);
            sums[index] = sum;
        }
}

// Defines an arithmetic_loop. Its step is an expression in `sum`, `left` and `right`, which does
// `multiply_adds` in each lane.
#define DEFINE_PEAK(name, multiply_adds, step)                                                               \
    ALWAYS_INLINE u32x name##_step(u32x sum, u32x left, u32x right) { return (u32x)(step); }                 \
    double name(int rounds) {                                                                                \
        repeat_step(rounds, name##_step);                                                                    \
        return 2.0 * rounds * ACCUMULATORS * LANES * (multiply_adds);                                        \
    }
#define DEFINE_FP32_PEAK(name) DEFINE_PEAK(name, 1, (f32x)sum + (f32x)left * (f32x)right)
#define DEFINE_READ_PEAK(name)                                                                               \
    uint64_t name(const uint8_t *memory, size_t bytes, struct read_pattern pattern) {                        \
        return read_all(memory, bytes, pattern);                                                             \
    }
