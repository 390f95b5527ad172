// Vector arithmetic that several kernels share.
#pragma once

#include "kernels/vector/isa.h"

// 2^x to a relative error of 4e-6; zero from -126.5 down, and NaN for NaN.
INLINE f32x power_of_two(f32x x) {
    x = larger(splat(-127), x);
    f32x whole = round_to_nearest(x), part = x - whole;
    f32x power = 1 + part * (0.69312419F + part * (0.24022099F + part * (0.05590642F + part * 0.00967101F)));
    return times_power_of_two(power, whole);
}

// sigmoid(x) is one over this.
INLINE f32x sigmoid_divisor(f32x x) { return 1 + power_of_two(smaller(splat(100), x * (float)-M_LOG2E)); }

// Sums each run of adjacent lanes of `count` vectors, and leaves the sums in order in the first count / run.
INLINE void sum_runs(f32x *vectors, int count, int run) {
    UNROLL
    for (int halving = 1; halving <= __builtin_ctz(run); halving++) {
        UNROLL
        for (int index = 0; index < count >> halving; index++)
            vectors[index] = HALVE_RUNS(halving, run, vectors[2 * index], vectors[2 * index + 1]);
    }
}

// Each round moves one bit of the lane number into the vector number, and one the other way.
INLINE void transpose(f32x vectors[LANES]) {
    UNROLL
    for (int round = 0; round < __builtin_ctz(LANES); round++) {
        f32x before[LANES];
        UNROLL
        for (int index = 0; index < LANES; index++) before[index] = vectors[index];
        UNROLL
        for (int index = 0; index < LANES; index++)
            vectors[index] = alternate_lanes(index / (LANES / 2), before[2 * index % LANES],
                                             before[2 * index % LANES + 1]);
    }
}

// Rounds `count` values to int8 and returns their scale, which is NaN or infinite if any value is.
// `rounded` receives the same integers, a vector at a time.
INLINE float quantise(const float *values, int count, int8_t *quantised, f32x *rounded) {
    u32x magnitudes = {0}; // as integers they sort like floats, with NaN on top
    UNROLL
    for (int at = 0; at < count; at += LANES)
        magnitudes = larger_words(magnitudes, load_words(values + at) & INT32_MAX);
    float largest = float_from_bits(largest_word(magnitudes)), inverse = largest > 0 ? 127 / largest : 0;
    UNROLL
    for (int at = 0; at < count; at += LANES) {
        i32x integers = round_to_integers(load_floats(values + at) * inverse);
        store_int8(quantised + at, integers);
        rounded[at / LANES] = to_floats(integers);
    }
    return largest / 127;
}

// LANES values from `first + at` of a key or value whose padded size is `size`. `first` picks the span, and
// so the scale of a q8_0 cache.
INLINE f32x load_cached(enum kv_type kv, const uint8_t *vector, int size, int first, int at) {
    if (kv == KV_F16) return load_f16(vector + 2 * first + 2 * at);
    return to_floats(load_int8(vector + first + at)) * splat_f16(vector + size + (size_t)first / SPAN * 2);
}
