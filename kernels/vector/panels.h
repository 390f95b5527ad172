// The loops that every matmul shares: over panels of 32 rows, then over their K-panels (256 columns of one
// panel), then over register tiles, which are two vectors of rows by up to TILE_TOKENS tokens.
#pragma once

#include "kernels/vector/isa.h"

enum {
    TILE_ROWS = TILE_VECTORS * LANES,
    FEW_TILE_TOKENS = 4, // up to which a matmul is a GEMV: weights go from memory to registers
    // The prefetch distance. On Zen 5, 3 KB is 3% slower, and prefetching only to L2 is 7% slower.
    STREAM_AHEAD_BYTES = 8192,
};

typedef float panel_sums[PANEL_ROWS];

// Tokens in tiles of nearly equal size: the first `larger_tiles` have one more.
struct tiling {
    int tiles, tokens, larger_tiles;
    int prefetch_bytes;
};

// 256 columns of one panel, or fewer at its end, with the same columns of every token.
struct k_panel {
    const uint8_t *weights;
    const uint8_t *ahead; // the weights to prefetch meanwhile
    int columns, bytes;
    const uint8_t *chunks;
    int tokens;
    struct tiling tiling;
    panel_sums *sums; // [tokens], added to
    void *carried;    // the kernel's own, from one K-panel to the next
};

typedef void k_panel_kernel(const struct k_panel *k_panel);

INLINE float *destination_row(const struct destination *to, int token) {
    return to->values + (to->token_rows ? to->token_rows[token] : token) * to->stride;
}

// Moves `count` rows of sums to their destination, and leaves zeros for the next panel.
INLINE void epilogue(struct destination to, int tokens, int row, int count, panel_sums *sums) {
    f32x biases[PANEL_ROWS / LANES];
    UNROLL
    for (int at = 0; at < PANEL_ROWS; at += LANES)
        biases[at / LANES] = to.bias ? load_some(to.bias + row + at, count - at) : splat(0);
    for (int token = 0; token < tokens; token++) {
        float *out = destination_row(&to, token) + row,
              weight = to.token_weights ? to.scale * to.token_weights[token] : to.scale;
        UNROLL
        for (int at = 0; at < PANEL_ROWS; at += LANES) {
            f32x values = (load_floats(sums[token] + at) + biases[at / LANES]) * weight;
            store_some(out + at, to.accumulates ? values + load_some(out + at, count - at) : values,
                       count - at);
            store_floats(sums[token] + at, splat(0));
        }
    }
}

INLINE void panel_epilogue(const struct matmul *job, int row, panel_sums *sums) {
    if (job->rows - row >= PANEL_ROWS)
        epilogue(job->destination, job->tokens, row, PANEL_ROWS, sums);
    else
        epilogue(job->destination, job->tokens, row, job->rows - row, sums);
}

INLINE void walk_panels_carrying(const struct matmul *job, k_panel_kernel *kernel, void *carried) {
    struct type_traits type = type_traits[job->type];
    int whole_chunk_bytes = (int)panel_bytes(type, CHUNK), chunks = (int)divide_up(job->columns, CHUNK);
    int64_t panels = divide_up(job->rows, PANEL_ROWS);
    const uint8_t *end = job->panels + panels * panel_bytes(type, job->columns);
    int lead = job->tokens <= TILE_TOKENS ? STREAM_AHEAD_BYTES : whole_chunk_bytes + STREAM_AHEAD_BYTES;
    int tokens_per_chunk = (int)divide_up(job->tokens, chunks);
    _Alignas(CACHE_LINE) panel_sums sums[MAX_MATMUL_TOKENS];
    memset(sums, 0, job->tokens * sizeof *sums);
    int tiles = (int)divide_up(job->tokens, TILE_TOKENS),
        spans = tiles * (CHUNK / SPAN) * (PANEL_ROWS / TILE_ROWS);
    struct k_panel k_panel = {
        .weights = job->panels,
        .tokens = job->tokens,
        .tiling = {tiles, job->tokens / tiles, job->tokens % tiles, (int)divide_up(whole_chunk_bytes, spans)},
        .sums = sums,
        .carried = carried};
    const uint8_t *next_input = job->next_input.start;
    int64_t k_panels = MAX(panels * chunks, 1);
    int input_lines = (int)divide_up(job->next_input.bytes, k_panels * CACHE_LINE); // for each K-panel
    for (int row = 0; row < job->rows; row += PANEL_ROWS) {
        for (int chunk = 0; chunk < chunks; chunk++, k_panel.weights += k_panel.bytes) {
            k_panel.chunks = job->activations.chunks + chunk * job->activations.chunk_stride;
            k_panel.columns = (int)round_up(MIN(CHUNK, job->columns - chunk * CHUNK), SPAN);
            k_panel.bytes = whole_chunk_bytes * k_panel.columns / CHUNK;
            k_panel.ahead = k_panel.weights + lead;
            if (job->next_panels && k_panel.ahead + k_panel.bytes / 2 > end)
                k_panel.ahead = job->next_panels + (k_panel.ahead - end);
            for (int token = chunk * tokens_per_chunk;
                 token < MIN(job->tokens, (chunk + 1) * tokens_per_chunk); token++)
                prefetch_bytes((const uint8_t *)(destination_row(&job->destination, token) + row),
                               sizeof *sums);
            for (int line = 0; line < input_lines; line++, next_input += CACHE_LINE)
                __builtin_prefetch(next_input, 0, 2); // into L2
            kernel(&k_panel);
        }
        panel_epilogue(job, row, sums);
    }
}

KERNEL(walk_panels, const struct matmul *job, k_panel_kernel *kernel) {
    walk_panels_carrying(job, kernel, NULL);
}

// The walk over a K-panel's tiles.
struct tile_walk {
    struct tiling left;
    int first, count; // the current tile's tokens
    const uint8_t *ahead;
};

INLINE struct tile_walk tiles_of(const struct k_panel *k_panel) {
    return (struct tile_walk){.left = k_panel->tiling, .ahead = k_panel->ahead};
}

INLINE bool next_tile(struct tile_walk *tiles) {
    tiles->first += tiles->count;
    tiles->count = tiles->left.tokens + (tiles->left.larger_tiles-- > 0);
    return tiles->left.tiles-- > 0;
}

// Each span of each tile prefetches its share of the weights ahead, so that memory streams evenly.
INLINE void prefetch_span_part(struct tile_walk *tiles, int parts) {
    prefetch_bytes(tiles->ahead, tiles->left.prefetch_bytes / parts);
    tiles->ahead += tiles->left.prefetch_bytes / parts;
}

INLINE void prefetch_span(struct tile_walk *tiles) { prefetch_span_part(tiles, 1); }

// These call an inline function with a tile's token count as a constant. The first is for up to
// FEW_TILE_TOKENS; the second for the tiles of a larger matmul, which have at least 3.
#define FOR_FEW_TOKENS(count, function, ...)                                                                 \
    ((count) == 1   ? function(1, __VA_ARGS__)                                                               \
     : (count) == 2 ? function(2, __VA_ARGS__)                                                               \
     : (count) == 3 ? function(3, __VA_ARGS__)                                                               \
                    : function(4, __VA_ARGS__))
#define FOR_TILE_TOKENS(count, function, ...)                                                                \
    ((count) == TILE_TOKENS             ? function(TILE_TOKENS, __VA_ARGS__)                                 \
     : (count) == 3                     ? function(3, __VA_ARGS__)                                           \
     : (count) == 4 || TILE_TOKENS == 5 ? function(4, __VA_ARGS__)                                           \
                                        : function(5, __VA_ARGS__))

// For the tables that TENSOR_TYPES makes, of each type's kernel.
#define MATMUL_OF(type, name, ...) [type] = matmul_##name,
#define GEMV_OF(type, name, ...) [type] = gemv_##name,
