// The register tile of SMMLA and BFMMLA, which multiply two words of two items with two words of two lanes
// in every 128 bits. kernels/arm/neon/by_element.h says what each operation does.
//
//     sums[2 * pair + half][vector] holds that half of the vector's lanes as [lanes / 2][2 items][2 lanes]
#pragma once

enum { SIDE = 2 };

INLINE void arrange_steps(tile_words to[2], int vector, u32x first, u32x second) {
    to[0][vector] = zip_words(0, first, second);
    to[1][vector] = zip_words(1, first, second);
}

INLINE u32x arrange_lanes(int item, u32x words) { return zip_doubles(item % SIDE, words, words); }

INLINE void arrange_items(void *to, const u32x words[SIDE]) {
    store_words(to, zip_doubles(0, words[0], words[1]));
    store_words((uint8_t *)to + VECTOR_BYTES, zip_doubles(1, words[0], words[1]));
}

INLINE void store_factors(float *to, const float factors[SIDE]) {
    to[0] = to[1] = factors[0];
    to[2] = to[3] = factors[1];
}

INLINE u32x add_multiple(u32x sums, u32x values, const float *factors) {
    return multiply_add(sums, values, repeat_words(SIDE * SIDE, factors));
}

INLINE void add_two_steps(enum arithmetic arithmetic, int items, tile_words *sums, const tile_words lanes[2],
                          const void *words, size_t stride) {
    FOR_TILE (item, items, vector) {
        u32x pair = repeat_words(2 * SIDE, (const uint8_t *)words + item / SIDE * stride);
        sums[item][vector] =
            multiply_blocks(arithmetic, sums[item][vector], pair, lanes[item % SIDE][vector]);
    }
}

INLINE void untangle(int items, tile_words *sums) {
    FOR_TILE (pair, items / SIDE, vector) {
        u32x low = sums[2 * pair][vector], high = sums[2 * pair + 1][vector];
        sums[2 * pair][vector] = alternate_doubles(0, low, high);
        sums[2 * pair + 1][vector] = alternate_doubles(1, low, high);
    }
}
