// Fits the tiles of kernels/vector/panels.h to instructions that take SIDE tokens at a time.
#pragma once

#include "kernels/vector/panels.h"

_Static_assert(TILE_TOKENS == 6 && FEW_TILE_TOKENS >= 4, "so that whole pairs make tiles of 4 or 6");

struct token_range {
    int first, count;
};

// The current tile with both ends moved up to whole sides, so that only a patch's last can have an odd count.
INLINE struct token_range whole_sides(const struct tiles *tiles, const struct patch *patch) {
    int first = (int)round_up(tiles->first, SIDE), end = (int)round_up(tiles->first + tiles->count, SIDE);
    return (struct token_range){first, MIN(end, patch->tokens) - first};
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

// All that the tile's spans would prefetch, which keeps that loop out of theirs.
INLINE void prefetch_tile(struct tiles *tiles) {
    int bytes = CHUNK / SPAN * tiles->left.prefetch_bytes;
    prefetch_bytes(tiles->ahead, bytes);
    tiles->ahead += bytes;
}
