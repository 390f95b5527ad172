// Quantised weights times a few tokens: the weights are unpacked in registers as they stream past.
#define ISA "neon"
#include "kernels/arm/neon/by_element.h"

#include "kernels/arm/tiles.h"
#include "kernels/vector/unpack.h"

// Small quants stay unsigned, and their zero comes off once a group, by the token's bias. Quants from a table
// come out signed at no cost.
INLINE bool needs_bias(struct type_traits type) {
    return type.zero && type.encoding != ENCODING_TABLE && type.bits < 8;
}

INLINE void dot_group(int tokens, struct type_traits type, const uint8_t *weights, int row, int span,
                      int part, const struct int8_chunk *chunks, tile_words *dots) {
    int quads = type.group / QUAD, group = span * (SPAN / type.group) + part;
    FOR_TILE (token, tokens, vector)
        dots[token][vector] = needs_bias(type) ? splat_word(&chunks[token].biases[group]) : (u32x){0};
    u32x decoded[TILE_VECTORS][SPAN_QUADS]; // the compiler drops what another part uses
    FOR_VECTORS (vector)
        if (has_codebook(type))
            decode_span(type, weights + (row + vector * LANES) * WORD_BYTES, span, decoded[vector]);
    UNROLL
    for (int first = part * quads; first < (part + 1) * quads; first += 2) {
        tile_words quants[2];
        FOR_TILE (step, 2, vector)
            quants[step][vector] = has_codebook(type)
                                       ? decoded[vector][first + step]
                                       : unpack_quants(type, weights, row + vector * LANES, span,
                                                       first + step, needs_bias(type) ? 0 : type.zero);
        add_quads(2, tokens, dots, quants, chunks->values + span * SPAN + first * QUAD, sizeof *chunks);
    }
}

// Each span of each tile prefetches its share of the K-panel ahead.
INLINE void prefetch_share(struct type_traits type, const struct k_panel *k_panel, int row, int span) {
    int share = (int)panel_bytes(type, CHUNK) / CHUNK_SPANS * TILE_ROWS / PANEL_ROWS;
    const uint8_t *ahead = k_panel->ahead + row * k_panel->bytes / PANEL_ROWS + span * share;
    UNROLL
    for (int offset = 0; offset < share; offset += CACHE_LINE) __builtin_prefetch(ahead + offset);
}

INLINE void gemv_small_blocks(int tokens, struct type_traits type, const struct k_panel *k_panel, int row,
                              tile_floats *totals) {
    const struct int8_chunk *chunks = (const struct int8_chunk *)k_panel->chunks;
    for (int span = 0; span < k_panel->columns / SPAN; span++) {
        prefetch_share(type, k_panel, row, span);
        const uint8_t *block = block_of_span(type, k_panel->weights, span);
        tile_words dots[FEW_TILE_TOKENS];
        dot_group(tokens, type, k_panel->weights, row, span, 0, chunks, dots);
        FOR_TILE (token, tokens, vector) {
            f32x *total = &totals[token][vector], scale = unpack_scale(type, block, row + vector * LANES, 0);
            *total += to_floats((i32x)dots[token][vector]) * scale * chunks[token].scales[span];
            if (has_minimum(type))
                *total -= unpack_minimum(type, block, row + vector * LANES) * chunks[token].sums[span];
        }
    }
}

INLINE void subtract_minimums(int tokens, struct type_traits type, const struct k_panel *k_panel, int row,
                              tile_floats *totals) {
    const struct int8_chunk *chunks = (const struct int8_chunk *)k_panel->chunks;
    tile_floats sums[FEW_TILE_TOKENS];
    FOR_TILE (token, tokens, vector) sums[token][vector] = splat(0);
    UNROLL
    for (int group = 0; group < CHUNK / type.group; group++) {
        FOR_TILE (token, tokens, vector)
            sums[token][vector] += group_minimum(type, k_panel->weights, row + vector * LANES, group) *
                                   chunks[token].sums[group];
    }
    FOR_TILE (token, tokens, vector)
        totals[token][vector] -=
            unpack_minimum(type, k_panel->weights, row + vector * LANES) * sums[token][vector];
}

INLINE void gemv_super_block(int tokens, struct type_traits type, const struct k_panel *k_panel, int row,
                             tile_floats *totals) {
    const struct int8_chunk *chunks = (const struct int8_chunk *)k_panel->chunks;
    tile_words scales[MAX_GROUPS], sums[FEW_TILE_TOKENS], dots[FEW_TILE_TOKENS];
    FOR_TILE (group, CHUNK / type.group, vector)
        scales[group][vector] = group_scale(type, k_panel->weights, row + vector * LANES, group);
    if (has_minimum(type)) subtract_minimums(tokens, type, k_panel, row, totals);
    FOR_TILE (token, tokens, vector) sums[token][vector] = (u32x){0};
    for (int span = 0, parts = SPAN / type.group; span < CHUNK_SPANS; span++) {
        prefetch_share(type, k_panel, row, span);
        UNROLL
        for (int part = 0; part < parts; part++) {
            dot_group(tokens, type, k_panel->weights, row, span, part, chunks, dots);
            FOR_TILE (token, tokens, vector)
                sums[token][vector] += dots[token][vector] * scales[span * parts + part][vector];
        }
    }
    FOR_TILE (token, tokens, vector)
        totals[token][vector] += to_floats((i32x)sums[token][vector]) *
                                 block_scale(type, k_panel->weights, row + vector * LANES) *
                                 chunks[token].scales[0];
}

INLINE void gemv_k_panel(int tokens, struct type_traits type, const struct k_panel *k_panel) {
    for (int row = 0; row < PANEL_ROWS; row += TILE_ROWS) {
        tile_floats totals[FEW_TILE_TOKENS];
        FOR_TILE (token, tokens, vector)
            totals[token][vector] = load_floats(k_panel->sums[token] + row + vector * LANES);
        if (has_super_blocks(type))
            gemv_super_block(tokens, type, k_panel, row, totals);
        else
            gemv_small_blocks(tokens, type, k_panel, row, totals);
        FOR_TILE (token, tokens, vector)
            store_floats(k_panel->sums[token] + row + vector * LANES, totals[token][vector]);
    }
}

#define DEFINE_GEMV(type, name, ...)                                                                         \
    KERNEL(gemv_##name, const struct k_panel *k_panel) {                                                     \
        FOR_FEW_TOKENS(k_panel->tokens, gemv_k_panel, type_traits[type], k_panel);                           \
    }
QUANTISED_TYPES(DEFINE_GEMV)

void gemv_quantised_neon(const struct matmul *job) {

    static k_panel_kernel *const kernels[TYPE_COUNT] = { QUANTISED_TYPES(GEMV_OF) };
    walk_panels(job, kernels[job->type]);
}
