// Quantised weights times a few tokens: the weights are unpacked in registers as they stream past.
#include "kernels/arm/neon/by_element.h"

#include "kernels/arm/arm.h"
#include "kernels/arm/levels.h"
#include "kernels/arm/spans.h"
#include "kernels/vector/panels.h"

// Small levels stay unsigned, and their zero comes off once a group, by the token's bias. A table holds
// signed levels for nothing.
INLINE bool needs_bias(struct type_traits type) { return type.zero && type.bits < 8 && !type.table; }

INLINE void dot_group(int tokens, struct type_traits type, const uint8_t *weights, int row, int span,
                      int part, const struct int8_chunk *chunks, tile_words *dots) {
    int quads = type.group / QUAD, group = span * (SPAN / type.group) + part;
    FOR_TILE (token, tokens, vector)
        dots[token][vector] = needs_bias(type) ? splat_word(&chunks[token].biases[group]) : (u32x){0};
    UNROLL
    for (int first = part * quads; first < (part + 1) * quads; first += 2) {
        tile_words levels[2];
        FOR_TILE (step, 2, vector)
            levels[step][vector] = levels_less(needs_bias(type) ? 0 : type.zero, type, weights,
                                               row + vector * LANES, span, first + step);
        add_quads(2, tokens, dots, levels, chunks->values + span * SPAN + first * QUAD, sizeof *chunks);
    }
}

// Each span of each tile prefetches its share of the patch ahead.
INLINE void prefetch_share(struct type_traits type, const struct patch *patch, int row, int span) {
    int share = (int)panel_bytes(type, CHUNK) / CHUNK_SPANS * TILE_ROWS / PANEL_ROWS;
    const uint8_t *ahead = patch->ahead + row * patch->bytes / PANEL_ROWS + span * share;
    UNROLL
    for (int offset = 0; offset < share; offset += CACHE_LINE) __builtin_prefetch(ahead + offset);
}

INLINE void stream_narrow(int tokens, struct type_traits type, const struct patch *patch, int row,
                          tile_floats *totals) {
    const struct int8_chunk *chunks = (const struct int8_chunk *)patch->chunks;
    for (int span = 0; span < patch->columns / SPAN; span++) {
        prefetch_share(type, patch, row, span);
        const uint8_t *block = block_of_span(type, patch->weights, span);
        tile_words dots[FEW_TILE_TOKENS];
        dot_group(tokens, type, patch->weights, row, span, 0, chunks, dots);
        FOR_TILE (token, tokens, vector) {
            f32x *total = &totals[token][vector], scale = unpack_scale(type, block, row + vector * LANES, 0);
            *total += to_floats((i32x)dots[token][vector]) * scale * chunks[token].scales[span];
            if (has_minimum(type))
                *total -= unpack_minimum(type, block, row + vector * LANES) * chunks[token].sums[span];
        }
    }
}

INLINE void subtract_minimums(int tokens, struct type_traits type, const struct patch *patch, int row,
                              tile_floats *totals) {
    const struct int8_chunk *chunks = (const struct int8_chunk *)patch->chunks;
    tile_floats sums[FEW_TILE_TOKENS];
    FOR_TILE (token, tokens, vector) sums[token][vector] = splat(0);
    UNROLL
    for (int group = 0; group < CHUNK / type.group; group++) {
        FOR_TILE (token, tokens, vector)
            sums[token][vector] +=
                group_minimum(type, patch->weights, row + vector * LANES, group) * chunks[token].sums[group];
    }
    FOR_TILE (token, tokens, vector)
        totals[token][vector] -=
            unpack_minimum(type, patch->weights, row + vector * LANES) * sums[token][vector];
}

INLINE void stream_wide(int tokens, struct type_traits type, const struct patch *patch, int row,
                        tile_floats *totals) {
    const struct int8_chunk *chunks = (const struct int8_chunk *)patch->chunks;
    tile_words scales[MAX_GROUPS], sums[FEW_TILE_TOKENS], dots[FEW_TILE_TOKENS];
    FOR_TILE (group, CHUNK / type.group, vector)
        scales[group][vector] = group_scale(type, patch->weights, row + vector * LANES, group);
    if (has_minimum(type)) subtract_minimums(tokens, type, patch, row, totals);
    FOR_TILE (token, tokens, vector) sums[token][vector] = (u32x){0};
    for (int span = 0, parts = SPAN / type.group; span < CHUNK_SPANS; span++) {
        prefetch_share(type, patch, row, span);
        UNROLL
        for (int part = 0; part < parts; part++) {
            dot_group(tokens, type, patch->weights, row, span, part, chunks, dots);
            FOR_TILE (token, tokens, vector)
                sums[token][vector] += dots[token][vector] * scales[span * parts + part][vector];
        }
    }
    FOR_TILE (token, tokens, vector)
        totals[token][vector] += to_floats((i32x)sums[token][vector]) *
                                 wide_scale(patch->weights, row + vector * LANES) * chunks[token].scales[0];
}

INLINE void streamed_patch(int tokens, struct type_traits type, const struct patch *patch) {
    for (int row = 0; row < PANEL_ROWS; row += TILE_ROWS) {
        tile_floats totals[FEW_TILE_TOKENS];
        FOR_TILE (token, tokens, vector)
            totals[token][vector] = load_floats(patch->sums[token] + row + vector * LANES);
        if (has_super_blocks(type))
            stream_wide(tokens, type, patch, row, totals);
        else
            stream_narrow(tokens, type, patch, row, totals);
        FOR_TILE (token, tokens, vector)
            store_floats(patch->sums[token] + row + vector * LANES, totals[token][vector]);
    }
}

#define DEFINE_STREAMED(type, ...)                                                                           \
    static void streamed_##type(const struct patch *patch) {                                                 \
        FOR_FEW_TOKENS(patch->tokens, streamed_patch, type_traits[type], patch);                             \
    }
QUANTISED_TYPES(DEFINE_STREAMED)

void multiply_streamed_neon(const struct matmul *job) {
#define NAME_STREAMED(type, ...) [type] = streamed_##type,
    static patch_kernel *const patches[TYPE_COUNT] = { QUANTISED_TYPES(NAME_STREAMED) };
    walk_panels(job, patches[job->type]);
}
