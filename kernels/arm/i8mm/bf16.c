// Attention and bf16 weights by BFMMLA, which does four times the work of an FMLA.
#include "kernels/arm/i8mm/bf16_words.h"

#define BAND_TILES "kernels/arm/i8mm/band_tiles.h"
#include "kernels/arm/arm.h"
#include "kernels/arm/token_tiles.h"
#include "kernels/vector/arranged_attention.h"
#include "kernels/vector/float_products.h"

enum {
    CHUNK_WORDS = CHUNK / WORD_VALUES,
    STACKED_TILES = 2, // multiplied at once: 12 sums would wait for BFMMLA's latency
};

typedef tile_words bf16_rows[CHUNK_WORDS];      // a tile's rows of a patch
typedef uint32_t bf16_pair[SIDE * CHUNK_WORDS]; // two of its tokens

INLINE void add_to_totals(int tokens, int count, tile_words *sums, panel_sums *totals, int row) {
    untangle(tokens, sums);
    FOR_TILE (token, tokens, vector) {
        if (real_token(token, tokens, count) != token) continue;
        float *total = totals[token] + row + vector * LANES;
        store_floats(total, load_floats(total) + (f32x)sums[token][vector]);
    }
}

INLINE void bf16_tiles(int tokens, const struct patch *patch, const bf16_rows *rows, const bf16_pair *pairs,
                       struct token_range range, int row) {
    tile_words upper[TILE_TOKENS], lower[TILE_TOKENS];
    FOR_TILE (token, tokens, vector) upper[token][vector] = lower[token][vector] = (u32x){0};
    int word = 0;
    do {
        add_two_steps(ARITHMETIC_BF16, tokens, upper, rows[0] + word, *pairs + word * SIDE, sizeof *pairs);
        add_two_steps(ARITHMETIC_BF16, tokens, lower, rows[1] + word, *pairs + word * SIDE, sizeof *pairs);
    } while ((word += 2) < patch->columns / WORD_VALUES);
    add_to_totals(tokens, range.count, upper, patch->sums + range.first, row);
    add_to_totals(tokens, range.count, lower, patch->sums + range.first, row + TILE_ROWS);
}

static void bf16_block_patch(const struct patch *patch) {
    _Alignas(CACHE_LINE) bf16_rows rows[PANEL_ROWS / TILE_ROWS];
    _Alignas(CACHE_LINE) bf16_pair pairs[TILE_TOKENS / SIDE];
    for (int word = 0; word < patch->columns / WORD_VALUES; word += 2) {
        FOR_TILE (tile, PANEL_ROWS / TILE_ROWS, vector) {
            const uint8_t *words =
                patch->weights + word * LINE_BYTES + (tile * TILE_VECTORS + vector) * VECTOR_BYTES;
            arrange_steps(rows[tile] + word, vector, load_words(words), load_words(words + LINE_BYTES));
        }
    }
    for (struct tiles tiles = tiles_of(patch); next_tile(&tiles);) {
        struct token_range range = whole_sides(&tiles, patch);
        const float(*chunks)[CHUNK] = (const float(*)[CHUNK])patch->chunks + range.first;
        for (int token = 0; token < range.count; token += SIDE)
            arrange_tokens(pairs[token / SIDE], chunks[token], chunks[MIN(token + 1, range.count - 1)],
                           CHUNK_WORDS * WORD_BYTES);
        for (int row = 0; row < PANEL_ROWS; row += STACKED_TILES * TILE_ROWS) {
            for (int tile = 0; tile < STACKED_TILES; tile++) prefetch_tile(&tiles);
            FOR_WHOLE_SIDES(range.count, bf16_tiles, patch, rows + row / TILE_ROWS, pairs, range, row);
        }
    }
}

static void multiply_bf16(const struct matmul *job) {
    walk_panels(job, job->tokens <= FEW_TILE_TOKENS ? bf16_patch : bf16_block_patch);
}

static void finish_untangled(struct attention *attention, float *const *outputs) {
    if (!is_narrow(attention)) untangle_outputs(attention);
    attention_finish(attention, outputs);
}

void install_i8mm_bf16(struct kernels *kernels) {
    install_float_products(kernels);
    kernels->matmul[TYPE_BF16] = multiply_bf16;
    install_arranged_attention(kernels);
    kernels->attention_finish = finish_untangled;
}
