// The register tile of SDOT and FMLA by element: items (tokens, or cache positions) by vectors of lanes
// (weight rows, or queries). A step multiplies one word of an item with one word of each lane.
// kernels/arm/by_block.h has the same operations for the instructions that multiply 2x2 blocks.
#pragma once

#include "kernels/arm/neon/vector.h"

enum { SIDE = 1 }; // items that share a vector of sums

// Lays out two consecutive words of each lane for add_two_steps.
INLINE void arrange_steps(tile_words to[2], int vector, u32x first, u32x second) {
    to[0][vector] = first;
    to[1][vector] = second;
}

// One word for each lane, in the order of the sums of `item`.
INLINE u32x arrange_lanes(int item, u32x words) {
    (void)item;
    return words;
}

// Lays out a vector of words of each of SIDE items for add_two_steps.
INLINE void arrange_items(void *to, const u32x words[SIDE]) { store_words(to, words[0]); }

// One float for each of SIDE items, as the SIDE * SIDE that add_multiple reads in the order of their sums.
INLINE void store_factors(float *to, const float factors[SIDE]) { *to = factors[0]; }

// sums + values * their item's factor
INLINE u32x add_multiple(u32x sums, u32x values, const float *factors) {
    __asm__("fmla %0.4s, %1.4s, %2.s[0]" : "+w"(sums) : "w"(values), "w"(*factors));
    return sums;
}

// `stride` is the bytes from the words of SIDE items to those of the next.
INLINE void add_two_steps(enum arithmetic arithmetic, int items, tile_words *sums, const tile_words lanes[2],
                          const void *words, size_t stride) {
    FOR_TILE (item, items, vector) {
        uint8x8_t two = vld1_u8((const uint8_t *)words + item * stride);
        u32x sum = sums[item][vector], first = lanes[0][vector], second = lanes[1][vector];
        if (arithmetic == ARITHMETIC_INT8) {
            __asm__("sdot %0.4s, %1.16b, %2.4b[0]" : "+w"(sum) : "w"(first), "w"(two));
            __asm__("sdot %0.4s, %1.16b, %2.4b[1]" : "+w"(sum) : "w"(second), "w"(two));
        } else {
            __asm__("fmla %0.4s, %1.4s, %2.s[0]" : "+w"(sum) : "w"(first), "w"(two));
            __asm__("fmla %0.4s, %1.4s, %2.s[1]" : "+w"(sum) : "w"(second), "w"(two));
        }
        sums[item][vector] = sum;
    }
}

// Leaves in sums[item][vector] that item's sums of that vector's lanes.
INLINE void untangle(int items, tile_words *sums) { (void)items, (void)sums; }
