// What Arm's matmuls and attention build on either kind of register tile (neon/by_element.h or by_block.h),
// whose instructions take SIDE items at a time.
#pragma once

#include "kernels/arm/arm.h"
#include "kernels/vector/panels.h"

// Dot products of int8 that have a float scale for every 32 columns on both sides: small blocks times tokens,
// and queries times the keys of a q8_0 cache.
enum { STEP_BYTES = SIDE * WORD_BYTES };

// Adding an integer below 2^22 in size to the bits of this float adds it to the float's value. So a dot
// product that starts from it needs no conversion, an instruction that takes two cycles on half of the vector
// pipes.
#define DOT_ORIGIN 0x1.8p23F
static const volatile float dot_origins[LANES] = {[0 ... LANES - 1] = DOT_ORIGIN};

struct span_scales {
    tile_floats scales[SIDE], offsets[SIDE]; // an offset takes the scaled origin off
};

// The scales have at most 22 significant bits, so that the offsets are exact.
INLINE void arrange_span_scales(struct span_scales *to, int vector, f32x scales) {
    UNROLL
    for (int item = 0; item < SIDE; item++) {
        to->scales[item][vector] = (f32x)arrange_lanes(item, (u32x)scales);
        to->offsets[item][vector] = to->scales[item][vector] * -DOT_ORIGIN;
    }
}

// A multiply-add overwrites its addend. Copying that first takes a vector pipe, and loading it again does
// not.
INLINE u32x load_again(const volatile void *memory) { return *(const volatile any_words *)memory; }

INLINE void add_quads(int quads, int items, tile_words *dots, const tile_words *quants, const void *values,
                      size_t stride) {
    UNROLL
    for (int quad = 0; quad < quads; quad += 2)
        add_two_steps(ARITHMETIC_INT8, items, dots, quants + quad,
                      (const uint8_t *)values + quad * STEP_BYTES, stride);
}

// `stride` is the bytes from the values and factors of SIDE items to those of the next.
INLINE void add_scaled_span(int items, tile_words *sums, const tile_words quants[SPAN_QUADS],
                            const struct span_scales *lanes, const void *values, const float *factors,
                            size_t stride) {
    tile_words dots[TILE_TOKENS];
    FOR_TILE (item, items, vector) dots[item][vector] = load_again(dot_origins);
    add_quads(SPAN_QUADS, items, dots, quants, values, stride);
    FOR_TILE (item, items, vector) {
        u32x scaled = multiply_add(load_again(&lanes->offsets[item % SIDE][vector]), dots[item][vector],
                                   (u32x)lanes->scales[item % SIDE][vector]);
        sums[item][vector] =
            add_multiple(sums[item][vector], scaled, factors + item / SIDE * stride / sizeof(float));
    }
}

_Static_assert(TILE_TOKENS == 6 && FEW_TILE_TOKENS >= 4, "so that whole pairs make tiles of 4 or 6");

struct token_range {
    int first, count;
};

// The current tile with both ends moved up to whole sides, so that only a K-panel's last can have an odd
// count.
INLINE struct token_range whole_sides(const struct tile_walk *tiles, const struct k_panel *k_panel) {
    int first = (int)round_up(tiles->first, SIDE), end = (int)round_up(tiles->first + tiles->count, SIDE);
    return (struct token_range){first, MIN(end, k_panel->tokens) - first};
}

// Calls an inline function with the count, rounded up to whole sides, as a constant.
#define FOR_WHOLE_SIDES(count, function, ...)                                                                \
    (SIDE == 1     ? FOR_TILE_TOKENS(count, function, __VA_ARGS__)                                           \
     : (count) > 4 ? function(6, __VA_ARGS__)                                                                \
                   : function(4, __VA_ARGS__))

// In a tile of `tokens` of which `count` exist, the last stands in for a missing one, and gets its result
// twice.
INLINE int real_token(int token, int tokens, int count) {
    return SIDE > 1 && token == tokens - 1 ? count - 1 : token;
}

INLINE void arrange_tokens(void *to, const void *first, const void *second, int bytes) {
    UNROLL
    for (int at = 0; at < bytes; at += VECTOR_BYTES)
        arrange_items((uint8_t *)to + at * SIDE, (u32x[]){load_words((const uint8_t *)first + at),
                                                          load_words((const uint8_t *)second + at)});
}

// Prefetches a whole tile's share at once, so that the inner loop over spans has no prefetches.
INLINE void prefetch_tile(struct tile_walk *tiles) {
    int bytes = CHUNK / SPAN * tiles->left.prefetch_bytes;
    prefetch_bytes(tiles->ahead, bytes);
    tiles->ahead += bytes;
}
