// Quantised weights times many tokens. A patch is expanded to signed bytes in the L1 cache, after which its
// tiles depend only on how many columns share a scale.
#pragma once

#include "kernels/arm/arm.h"
#include "kernels/arm/levels.h"
#include "kernels/arm/spans.h"
#include "kernels/arm/token_tiles.h"

// A tile's rows of a patch.
//
// In a wide block the dot products run on from group to group, and their totals so far are weighted by each
// group's scale less the next one's. That sums to the same integer, and no register is cleared in between.
struct expanded {
    tile_words levels[CHUNK / QUAD];
    union {
        struct span_scales spans[CHUNK_SPANS]; // narrow blocks
        struct {
            tile_words scale_steps[MAX_GROUPS][SIDE];
            tile_floats scale;
        };
    };
    tile_floats minimums[MAX_GROUPS];
};

enum scaling { BY_SPAN, BY_GROUP_OF_16, BY_GROUP_OF_32, BY_CHUNK };

// Up to 3-bit levels times 6-bit scales fit a byte, if negated: -4 * -32 would not.
INLINE enum scaling scaling_of(struct type_traits type) {
    if (!has_super_blocks(type)) return BY_SPAN;
    return type.bits + type.scale_bits <= 9 ? BY_CHUNK : type.group == 16 ? BY_GROUP_OF_16 : BY_GROUP_OF_32;
}

INLINE void expand_wide_scales(struct type_traits type, const uint8_t *block, int row, int vector,
                               struct expanded *to) {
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
    to->scale[vector] = is_folded ? -wide_scale(block, row) : wide_scale(block, row);
}

INLINE void expand_span(struct type_traits type, const uint8_t *weights, int row, int span, int vector,
                        struct expanded *to) {
    u32x levels[SPAN_QUADS];
    UNROLL
    for (int quad = 0; quad < SPAN_QUADS; quad++) {
        levels[quad] = levels_less(type.zero, type, weights, row, span, quad);
        int group = span * (SPAN / type.group) + quad * QUAD / type.group;
        if (scaling_of(type) == BY_CHUNK)
            levels[quad] = (u32x)((u8x)levels[quad] * (u8x)to->scale_steps[group][0][vector]);
    }
    UNROLL
    for (int quad = 0; quad < SPAN_QUADS; quad += 2)
        arrange_steps(to->levels + span * SPAN_QUADS + quad, vector, levels[quad], levels[quad + 1]);
    if (has_super_blocks(type)) return;
    const uint8_t *block = block_of_span(type, weights, span);
    arrange_span_scales(&to->spans[span], vector, unpack_scale(type, block, row, 0));
    if (has_minimum(type)) to->minimums[span][vector] = unpack_minimum(type, block, row);
}

INLINE void expand(struct type_traits type, const struct patch *patch, int row, struct expanded *to) {
    const uint8_t *weights = patch->weights;
    for (int vector = 0; has_super_blocks(type) && vector < TILE_VECTORS; vector++)
        expand_wide_scales(type, weights, row + vector * LANES, vector, to);
    for (int span = 0, spans = patch->columns / SPAN; span < spans; span++) {
        FOR_BAND (vector) expand_span(type, weights, row + vector * LANES, span, vector, to);
    }
}

// SIDE tokens of a tile, where that is more than one.
struct token_group {
    int8_t values[SIDE * CHUNK];
    float scales[CHUNK_SPANS * SIDE * SIDE];
};

// What a tile multiplies a patch's rows with.
struct tile_tokens {
    const struct int8_chunk *chunks;
    const void *values;  // as add_two_steps reads them
    const float *scales; // as add_multiple does
    int count;           // may be odd, and the last token then stands in for the missing one
    int spans, minimums; // in the patch
    panel_sums *totals;
};

enum { TOKEN_STRIDE = SIDE == 1 ? sizeof(struct int8_chunk) : sizeof(struct token_group) };

INLINE void sum_narrow(int tokens, const struct expanded *weights, const struct tile_tokens *tile,
                       tile_words *sums) {
    int span = 0;
    do {
        add_scaled_span(tokens, sums, weights->levels + span * SPAN_QUADS, &weights->spans[span],
                        (const int8_t *)tile->values + span * SPAN * SIDE, tile->scales + span * SIDE * SIDE,
                        TOKEN_STRIDE);
    } while (++span < tile->spans);
}

INLINE void sum_wide(int tokens, enum scaling scaling, const struct expanded *weights,
                     const struct tile_tokens *tile, tile_words *sums) {
    int quads = scaling == BY_GROUP_OF_16 ? SPAN_QUADS / 2 : SPAN_QUADS;
    tile_words dots[TILE_TOKENS];
    FOR_TILE (token, tokens, vector) dots[token][vector] = (u32x){0};
    for (int group = 0; group < CHUNK / QUAD / quads; group++) {
        add_quads(quads, tokens, scaling == BY_CHUNK ? sums : dots, weights->levels + group * quads,
                  (const int8_t *)tile->values + group * quads * STEP_BYTES, TOKEN_STRIDE);
        if (scaling == BY_CHUNK) continue;
        FOR_TILE (token, tokens, vector)
            sums[token][vector] += dots[token][vector] * weights->scale_steps[group][token % SIDE][vector];
    }
}

INLINE void expanded_tile(int tokens, enum scaling scaling, const struct expanded *weights,
                          const struct tile_tokens *tile, int row) {
    tile_words sums[TILE_TOKENS];
    FOR_TILE (token, tokens, vector) sums[token][vector] = (u32x){0};
    if (scaling == BY_SPAN)
        sum_narrow(tokens, weights, tile, sums);
    else
        sum_wide(tokens, scaling, weights, tile, sums);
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

INLINE void multiply_expanded(enum scaling scaling, const struct patch *patch, const struct expanded *weights,
                              int minimums) {
    _Alignas(CACHE_LINE) struct token_group groups[TILE_TOKENS / SIDE];
    for (struct tiles tiles = tiles_of(patch); next_tile(&tiles);) {
        struct token_range range = whole_sides(&tiles, patch);
        const struct int8_chunk *chunks = (const struct int8_chunk *)patch->chunks + range.first;
        if (SIDE > 1) group_tokens(scaling, chunks, range.count, groups);
        struct tile_tokens tile = {.chunks = chunks,
                                   .values = SIDE > 1 ? groups->values : chunks->values,
                                   .scales = SIDE > 1 ? groups->scales : chunks->scales,
                                   .count = range.count,
                                   .spans = patch->columns / SPAN,
                                   .minimums = minimums,
                                   .totals = patch->sums + range.first};
        for (int row = 0; row < PANEL_ROWS; row += TILE_ROWS) {
            prefetch_tile(&tiles);
            FOR_WHOLE_SIDES(range.count, expanded_tile, scaling, &weights[row / TILE_ROWS], &tile, row);
        }
    }
}

#define SCALINGS(EACH) EACH(BY_SPAN) EACH(BY_GROUP_OF_16) EACH(BY_GROUP_OF_32) EACH(BY_CHUNK)
#define DEFINE_TILES(scaling)                                                                                \
    __attribute__((noinline)) static void tiles_##scaling(const struct patch *patch,                         \
                                                          const struct expanded *weights, int minimums) {    \
        multiply_expanded(scaling, patch, weights, minimums);                                                \
    }
SCALINGS(DEFINE_TILES)

INLINE void expanded_patch(struct type_traits type, const struct patch *patch) {
#define NAME_TILES(scaling) [scaling] = tiles_##scaling,
    static __typeof__(&tiles_BY_SPAN) const tiles[] = {SCALINGS(NAME_TILES)};
    _Alignas(CACHE_LINE) struct expanded weights[PANEL_ROWS / TILE_ROWS];
    for (int row = 0; row < PANEL_ROWS; row += TILE_ROWS) expand(type, patch, row, &weights[row / TILE_ROWS]);
    tiles[scaling_of(type)](patch, weights, has_minimum(type) ? patch->columns / type.group : 0);
}

#define DEFINE_EXPANDED(type, ...)                                                                           \
    static void expanded_##type(const struct patch *patch) { expanded_patch(type_traits[type], patch); }
QUANTISED_TYPES(DEFINE_EXPANDED)

static void multiply_quantised(const struct matmul *job) {
#define NAME_EXPANDED(type, ...) [type] = expanded_##type,
    static patch_kernel *const patches[TYPE_COUNT] = { QUANTISED_TYPES(NAME_EXPANDED) };
    if (job->tokens <= FEW_TILE_TOKENS)
        multiply_streamed_neon(job);
    else
        walk_panels(job, patches[job->type]);
}

static void install_expanded_products(struct kernels *kernels) {
    for (int type = 0; type < TYPE_COUNT; type++)
        if (is_quantised(type_traits[type])) kernels->matmul[type] = multiply_quantised;
}
