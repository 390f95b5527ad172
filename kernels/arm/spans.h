// Dot products of int8 that have a float scale for every 32 columns on both sides: weights in narrow blocks
// times tokens, and queries times the keys of a q8_0 cache.
#pragma once

enum { STEP_BYTES = SIDE * WORD_BYTES };

// An integer below 2^22 in size, added to the bits of this float, adds itself to its value. So a dot product
// that starts from it needs no conversion, which takes two turns of half the vector pipes.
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

// Every multiply-add overwrites its addend. A copy of that takes a vector pipe, and loading it again none.
INLINE u32x load_again(const volatile void *memory) { return *(const volatile any_words *)memory; }

INLINE void add_quads(int quads, int items, tile_words *dots, const tile_words *levels, const void *values,
                      size_t stride) {
    UNROLL
    for (int quad = 0; quad < quads; quad += 2)
        add_two_steps(ARITHMETIC_INT8, items, dots, levels + quad,
                      (const uint8_t *)values + quad * STEP_BYTES, stride);
}

// `stride` is the bytes from the values and factors of SIDE items to those of the next.
INLINE void add_scaled_span(int items, tile_words *sums, const tile_words levels[SPAN_QUADS],
                            const struct span_scales *lanes, const void *values, const float *factors,
                            size_t stride) {
    tile_words dots[TILE_TOKENS];
    FOR_TILE (item, items, vector) dots[item][vector] = load_again(dot_origins);
    add_quads(SPAN_QUADS, items, dots, levels, values, stride);
    FOR_TILE (item, items, vector) {
        u32x scaled = multiply_add(load_again(&lanes->offsets[item % SIDE][vector]), dots[item][vector],
                                   (u32x)lanes->scales[item % SIDE][vector]);
        sums[item][vector] =
            add_multiple(sums[item][vector], scaled, factors + item / SIDE * stride / sizeof(float));
    }
}
