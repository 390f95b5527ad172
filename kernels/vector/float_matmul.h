// F32, F16 and BF16 weights times float activations.
#pragma once

#include "kernels/vector/panels.h"

// Whether the type is multiplied as words of two bf16, not converted to fp32.
INLINE bool multiplies_pairs(enum tensor_type type) { return type == TYPE_BF16 && WORD_VALUES == 2; }

KERNEL(copy_activations, enum tensor_type type, const float *values, int columns,
       struct activations activations) {
    for (int first = 0; first < round_up(columns, SPAN); first += 2 * LANES) {
        uint8_t *chunk = activations.chunks + first / CHUNK * activations.chunk_stride;
        f32x both[2] = {load_some(values + first, columns - first),
                        load_some(values + first + LANES, columns - first - LANES)};
        if (multiplies_pairs(type))
            store_words(chunk + first % CHUNK * 2, words_in_order(both));
        else
            memcpy(chunk + first % CHUNK * sizeof(float), both, sizeof both);
    }
}

// Column 0 or 1 of the two at `weights`, for the rows from `row`.
INLINE f32x load_column(enum tensor_type type, const uint8_t *weights, int column, int row) {
    if (type == TYPE_F32) return load_floats(weights + column * LINE_BYTES + row * WORD_BYTES);
    if (type == TYPE_F16) return load_f16(weights + (column * PANEL_ROWS + row) * 2);
    u32x pairs = load_words(weights + row * WORD_BYTES);
    return (f32x)(column ? pairs & 0xffff0000 : pairs << 16);
}

// Adds the two columns at `weights`.
INLINE void add_pair(int tokens, enum tensor_type type, const uint8_t *weights, int row,
                     const float (*chunks)[CHUNK], int pair, f32x sums[][TILE_VECTORS]) {
    UNROLL
    for (int column = 0; column < 2 - multiplies_pairs(type); column++) {
        FOR_TILE (token, tokens, vector) {
            f32x *sum = &sums[token][vector];
            if (multiplies_pairs(type))
                *sum = dot_words(*sum, load_words(weights + (row + vector * LANES) * WORD_BYTES),
                                 splat_word(&chunks[token][pair]));
            else
                *sum += load_column(type, weights, column, row + vector * LANES) *
                        chunks[token][2 * pair + column];
        }
    }
}

INLINE void float_tile(int tokens, enum tensor_type type, const struct k_panel *k_panel,
                       struct tile_walk *tiles, int row) {
    const float(*chunks)[CHUNK] = (const float(*)[CHUNK])k_panel->chunks + tiles->first;
    panel_sums *totals = k_panel->sums + tiles->first;
    int pair_bytes = 2 * PANEL_ROWS * type_traits[type].block_bytes;
    // With 16 registers gcc passes one sum through memory in each iteration. Unrolling hides that latency.
    // One or two tokens have too few sums to fill the pipelines, so their pairs take several in turn.
    int turns = MAX(1, FEW_TILE_TOKENS / tokens), unrolled_pairs = tokens > FEW_TILE_TOKENS ? 4 : turns;
    f32x sums[TILE_TOKENS][TILE_VECTORS];
    FOR_TILE (token, turns * tokens, vector)
        sums[token][vector] = token < tokens ? load_floats(totals[token] + row + vector * LANES) : splat(0);
    // A span's prefetches in one burst slow a GEMV by up to a tenth on Zen 5, but not the small F32 routers.
    bool spreads_prefetches = tokens <= FEW_TILE_TOKENS && type != TYPE_F32;
    for (int first = 0; first < k_panel->columns / 2; first += SPAN / 2) {
        if (!spreads_prefetches) prefetch_span(tiles);
        for (int pair = first; pair < first + SPAN / 2; pair += unrolled_pairs) {
            if (spreads_prefetches) prefetch_span_part(tiles, SPAN / 2 / unrolled_pairs);
            UNROLL
            for (int next = 0; next < unrolled_pairs; next++)
                add_pair(tokens, type, k_panel->weights + (pair + next) * pair_bytes, row, chunks,
                         pair + next, sums + next % turns * tokens);
        }
    }
    FOR_TILE (extra, (turns - 1) * tokens, vector)
        sums[extra % tokens][vector] += sums[tokens + extra][vector];
    FOR_TILE (token, tokens, vector) store_floats(totals[token] + row + vector * LANES, sums[token][vector]);
}

INLINE void float_matmul(enum tensor_type type, const struct k_panel *k_panel) {
    for (struct tile_walk tiles = tiles_of(k_panel); next_tile(&tiles);)
        for (int row = 0; row < PANEL_ROWS; row += TILE_ROWS) {
            if (tiles.count <= FEW_TILE_TOKENS)
                FOR_FEW_TOKENS(tiles.count, float_tile, type, k_panel, &tiles, row);
            else
                FOR_TILE_TOKENS(tiles.count, float_tile, type, k_panel, &tiles, row);
        }
}

#define DEFINE_FLOAT_MATMUL(type, name, ...)                                                                 \
    KERNEL(matmul_##name, const struct k_panel *k_panel) { float_matmul(type, k_panel); }
FLOAT_TYPES(DEFINE_FLOAT_MATMUL)

KERNEL(matmul_floats, const struct matmul *job) {
    static k_panel_kernel *const kernels[TYPE_COUNT] = { FLOAT_TYPES(MATMUL_OF) };
    walk_panels(job, kernels[job->type]);
}

static inline void install_float_matmuls(struct kernels *kernels) {
    for (int type = 0; type < TYPE_COUNT; type++) {
        if (is_quantised(type_traits[type])) continue;
        kernels->quantise[type] = copy_activations;
        kernels->matmul[type] = matmul_floats;
    }
}
