// GEMM of quantised weights. A K-panel is unpacked to signed bytes in the L1 cache, after which its register
// tiles depend only on how many columns share a scale. So the types share four kernels for those.
#pragma once

#include "kernels/arm/tiles.h"
#include "kernels/vector/unpack.h"

// A tile's rows of a K-panel.
// A super-block is summed by parts: the dot product runs on from group to group, and each running total is
// weighted by that group's subscale less the next one's. The result is the same, and no register is cleared.
struct int8_rows {
    tile_words quants[CHUNK / QUAD];
    union {
        struct span_scales spans[CHUNK_SPANS]; // small blocks
        struct {
            tile_words scale_steps[MAX_GROUPS][SIDE];
            tile_floats scale;
        };
    };
    tile_floats minimums[MAX_GROUPS];
};

enum scaling { BY_SPAN, BY_GROUP_OF_16, BY_GROUP_OF_32, BY_CHUNK };

INLINE enum scaling scaling_of(struct type_traits type) {
    if (!has_super_blocks(type)) return BY_SPAN;
    return scaled_quants_fit_bytes(type) ? BY_CHUNK : type.group == 16 ? BY_GROUP_OF_16 : BY_GROUP_OF_32;
}

INLINE void expand_subscales(struct type_traits type, const uint8_t *block, int row, int vector,
                             struct int8_rows *to) {
    bool is_folded = scaling_of(type) == BY_CHUNK;
    f32x minimum = has_minimum(type) ? unpack_minimum(type, block, row) : splat(0);
    u32x next = {0};
    UNROLL
    for (int group = CHUNK / type.group - 1; group >= 0; group--) {
        u32x scale = group_scale(type, block, row, group);
        if (has_minimum(type)) to->minimums[group][vector] = minimum * group_minimum(type, block, row, group);
        if (is_folded) to->scale_steps[group][0][vector] = (-scale & 0xff) * 0x01010101U;
        UNROLL
        for (int item = 0; item < SIDE * !is_folded; item++)
            to->scale_steps[group][item][vector] = arrange_lanes(item, scale - next);
        next = scale;
    }
    to->scale[vector] = is_folded ? -block_scale(type, block, row) : block_scale(type, block, row);
}

INLINE void expand_span(struct type_traits type, const uint8_t *weights, int row, int span, int vector,
                        struct int8_rows *to) {
    u32x quants[SPAN_QUADS];
    unpack_span_quants(type, weights, row, span, type.zero, quants);
    UNROLL
    for (int quad = 0; quad < SPAN_QUADS; quad++) {
        int group = span * (SPAN / type.group) + quad * QUAD / type.group;
        if (scaling_of(type) == BY_CHUNK)
            quants[quad] = (u32x)((u8x)quants[quad] * (u8x)to->scale_steps[group][0][vector]);
    }
    UNROLL
    for (int quad = 0; quad < SPAN_QUADS; quad += 2)
        arrange_steps(to->quants + span * SPAN_QUADS + quad, vector, quants[quad], quants[quad + 1]);
    if (has_super_blocks(type)) return;
    const uint8_t *block = block_of_span(type, weights, span);
    arrange_span_scales(&to->spans[span], vector, unpack_scale(type, block, row, 0));
    if (has_minimum(type)) to->minimums[span][vector] = unpack_minimum(type, block, row);
}

INLINE void expand(struct type_traits type, const struct k_panel *k_panel, int row, struct int8_rows *to) {
    const uint8_t *weights = k_panel->weights;
    for (int vector = 0; has_super_blocks(type) && vector < TILE_VECTORS; vector++)
        expand_subscales(type, weights, row + vector * LANES, vector, to);
    for (int span = 0, spans = k_panel->columns / SPAN; span < spans; span++) {
        FOR_VECTORS (vector) expand_span(type, weights, row + vector * LANES, span, vector, to);
    }
}

// SIDE tokens of a tile, where that is more than one.
struct token_group {
    int8_t values[SIDE * CHUNK];
    float scales[CHUNK_SPANS * SIDE * SIDE];
};

// What a tile multiplies a K-panel's rows with.
struct tile_tokens {
    const struct int8_chunk *chunks;
    const void *values;  // as add_two_steps reads them
    const float *scales; // as add_multiple does
    int count;           // may be odd, and the last token then stands in for the missing one
    int spans, minimums; // in the K-panel
    panel_sums *totals;
};

enum { TOKEN_STRIDE = SIDE == 1 ? sizeof(struct int8_chunk) : sizeof(struct token_group) };

INLINE void sum_small_blocks(int tokens, const struct int8_rows *weights, const struct tile_tokens *tile,
                             tile_words *sums) {
    int span = 0;
    do {
        add_scaled_span(tokens, sums, weights->quants + span * SPAN_QUADS, &weights->spans[span],
                        (const int8_t *)tile->values + span * SPAN * SIDE, tile->scales + span * SIDE * SIDE,
                        TOKEN_STRIDE);
    } while (++span < tile->spans);
}

INLINE void sum_super_block(int tokens, enum scaling scaling, const struct int8_rows *weights,
                            const struct tile_tokens *tile, tile_words *sums) {
    int quads = scaling == BY_GROUP_OF_16 ? SPAN_QUADS / 2 : SPAN_QUADS;
    tile_words dots[TILE_TOKENS];
    FOR_TILE (token, tokens, vector) dots[token][vector] = (u32x){0};
    for (int group = 0; group < CHUNK / QUAD / quads; group++) {
        add_quads(quads, tokens, scaling == BY_CHUNK ? sums : dots, weights->quants + group * quads,
                  (const int8_t *)tile->values + group * quads * STEP_BYTES, TOKEN_STRIDE);
        if (scaling == BY_CHUNK) continue;
        FOR_TILE (token, tokens, vector)
            sums[token][vector] += dots[token][vector] * weights->scale_steps[group][token % SIDE][vector];
    }
}

INLINE void expanded_tile(int tokens, enum scaling scaling, const struct int8_rows *weights,
                          const struct tile_tokens *tile, int row) {
    tile_words sums[TILE_TOKENS];
    FOR_TILE (token, tokens, vector) sums[token][vector] = (u32x){0};
    if (scaling == BY_SPAN)
        sum_small_blocks(tokens, weights, tile, sums);
    else
        sum_super_block(tokens, scaling, weights, tile, sums);
    untangle(tokens, sums);

    const struct int8_chunk *chunks = tile->chunks;
    panel_sums *totals = tile->totals;
    int count = tile->count;
    tile_floats values[TILE_TOKENS];
    FOR_TILE (token, tokens, vector) {
        int real = real_token(token, tokens, count);
        f32x total = load_floats(totals[real] + row + vector * LANES);
        values[token][vector] = scaling == BY_SPAN
                                    ? total + (f32x)sums[token][vector]
                                    : total + to_floats((i32x)sums[token][vector]) * weights->scale[vector] *
                                                  chunks[real].scales[0];
    }
    for (int group = 0; group < tile->minimums; group++) {
        FOR_TILE (token, tokens, vector)
            values[token][vector] -=
                weights->minimums[group][vector] * chunks[real_token(token, tokens, count)].sums[group];
    }
    FOR_TILE (token, tokens, vector)
        store_floats(totals[real_token(token, tokens, count)] + row + vector * LANES, values[token][vector]);
}

INLINE void group_tokens(enum scaling scaling, const struct int8_chunk *chunks, int count,
                         struct token_group *groups) {
    for (int first = 0; first < count; first += SIDE, groups++) {
        const struct int8_chunk *pair[] = {&chunks[first], &chunks[MIN(first + 1, count - 1)]};
        arrange_tokens(groups->values, pair[0]->values, pair[1]->values, CHUNK);
        for (int span = 0; scaling == BY_SPAN && span < CHUNK_SPANS; span++)
            store_factors(groups->scales + span * SIDE * SIDE,
                          (float[]){pair[0]->scales[span], pair[1]->scales[span]});
    }
}

INLINE void matmul_tiles(enum scaling scaling, const struct k_panel *k_panel, const struct int8_rows *weights,
                         int minimums) {
    _Alignas(CACHE_LINE) struct token_group groups[TILE_TOKENS / SIDE];
    for (struct tile_walk tiles = tiles_of(k_panel); next_tile(&tiles);) {
        struct token_range range = whole_sides(&tiles, k_panel);
        const struct int8_chunk *chunks = (const struct int8_chunk *)k_panel->chunks + range.first;
        if (SIDE > 1) group_tokens(scaling, chunks, range.count, groups);
        struct tile_tokens tile = {.chunks = chunks,
                                   .values = SIDE > 1 ? groups->values : chunks->values,
                                   .scales = SIDE > 1 ? groups->scales : chunks->scales,
                                   .count = range.count,
                                   .spans = k_panel->columns / SPAN,
                                   .minimums = minimums,
                                   .totals = k_panel->sums + range.first};
        for (int row = 0; row < PANEL_ROWS; row += TILE_ROWS) {
            prefetch_tile(&tiles);
            FOR_WHOLE_SIDES(range.count, expanded_tile, scaling, &weights[row / TILE_ROWS], &tile, row);
        }
    }
}

#define SCALINGS(ROW)                                                                                        \
    ROW(BY_SPAN, small_blocks)                                                                               \
    ROW(BY_GROUP_OF_16, groups_of_16) ROW(BY_GROUP_OF_32, groups_of_32) ROW(BY_CHUNK, prescaled)
#define DEFINE_TILES(scaling, name)                                                                          \
    __attribute__((noinline))                                                                                \
    KERNEL(matmul_##name, const struct k_panel *k_panel, const struct int8_rows *weights, int minimums) {    \
        matmul_tiles(scaling, k_panel, weights, minimums);                                                   \
    }
SCALINGS(DEFINE_TILES)

INLINE void quantised_matmul(struct type_traits type, const struct k_panel *k_panel) {
    static __typeof__(&matmul_prescaled) const tiles[] = { SCALINGS(MATMUL_OF) };
    _Alignas(CACHE_LINE) struct int8_rows weights[PANEL_ROWS / TILE_ROWS];
    for (int row = 0; row < PANEL_ROWS; row += TILE_ROWS)
        expand(type, k_panel, row, &weights[row / TILE_ROWS]);
    tiles[scaling_of(type)](k_panel, weights, has_minimum(type) ? k_panel->columns / type.group : 0);
}

#define DEFINE_MATMUL(type, name, ...)                                                                       \
    KERNEL(matmul_##name, const struct k_panel *k_panel) { quantised_matmul(type_traits[type], k_panel); }
QUANTISED_TYPES(DEFINE_MATMUL)

KERNEL(gemv_or_gemm, const struct matmul *job) {
    static k_panel_kernel *const kernels[TYPE_COUNT] = { QUANTISED_TYPES(MATMUL_OF) };
    if (job->tokens <= FEW_TILE_TOKENS)
        gemv_quantised_neon(job);
    else
        walk_panels(job, kernels[job->type]);
}

static void install_quantised_matmuls(struct kernels *kernels) {
    for (int type = 0; type < TYPE_COUNT; type++)
        if (is_quantised(type_traits[type])) kernels->matmul[type] = gemv_or_gemm;
}
