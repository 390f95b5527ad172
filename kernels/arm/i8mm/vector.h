// The operations behind kernels/arm/by_block.h, in NEON.
#pragma once

#include "kernels/arm/neon/vector.h"

// The words, or the pairs of words, of half 0 or 1 of both vectors, taking turns.
INLINE u32x zip_words(int half, u32x left, u32x right) {
    return half ? vzip2q_u32(left, right) : vzip1q_u32(left, right);
}

INLINE u32x zip_doubles(int half, u32x left, u32x right) {
    return (u32x)(half ? vzip2q_u64((u64x)left, (u64x)right) : vzip1q_u64((u64x)left, (u64x)right));
}

// Every other pair of words from pair `parity`: those of `left`, then those of `right`.
INLINE u32x alternate_doubles(int parity, u32x left, u32x right) { return zip_doubles(parity, left, right); }

// Adds to sums[2 * item + lane] the dot product of that item's two words with that lane's.
INLINE u32x multiply_blocks(enum arithmetic arithmetic, u32x sums, u32x items, u32x lanes) {
    if (arithmetic == ARITHMETIC_INT8)
        __asm__("smmla %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(items), "w"(lanes));
    else
        __asm__("bfmmla %0.4s, %1.8h, %2.8h" : "+w"(sums) : "w"(items), "w"(lanes));
    return sums;
}

#include "kernels/arm/by_block.h"
