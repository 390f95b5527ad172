// Attention and bf16 weights by BFMMLA, which does four times the work of an FMLA. Attention's outputs stay
// in the order of its sums from block to block, until untangle_outputs.
//
//     attention's values [value size / TILE_ITEMS][positions / 4][TILE_ITEMS][4 positions]
#define ISA "i8mm"
#define WORD_VALUES 2
#include "kernels/arm/i8mm/vector.h"

#include "kernels/arm/attention_qk.h"
#include "kernels/vector/float_matmul.h"

// Added to a float, these round its upper half to nearest, with ties away from zero in every other lane so
// that they leave no bias. Any pipe adds, while BFCVTN shares two with the FCVTL that comes before it.
static const u32x BF16_HALVES = {0x8000, 0x7fff, 0x8000, 0x7fff};

INLINE u32x words_in_order(const f32x *values) {
    return (u32x)vaddhn_high_u32(vaddhn_u32((u32x)values[0], BF16_HALVES), (u32x)values[1], BF16_HALVES);
}

INLINE u32x words_across(const f32x *values) {
    return (u32x)vtrn2q_u16((uint16x8_t)((u32x)values[0] + BF16_HALVES),
                            (uint16x8_t)((u32x)values[1] + BF16_HALVES));
}

INLINE f32x dot_words(f32x sum, u32x left, u32x right) {
    __asm__("bfdot %0.4s, %1.8h, %2.8h" : "+w"(sum) : "w"(left), "w"(right));
    return sum;
}

// Four positions of one span. Lanes and items are laid out alike, so the elements are arranged as lanes.
INLINE void convert_values(enum kv_type kv, const uint8_t *value, int row_bytes, int stored, int first,
                           tile_words *to) {
    u32x words[2][SPAN / LANES];
    UNROLL
    for (int index = 0; index < 2 * SPAN / LANES; index++)
        words[index / 8][index % 8] = value_words(kv, value + index / 8 * WORD_VALUES * row_bytes, row_bytes,
                                                  stored, first, index % 8 * LANES);
    UNROLL
    for (int at = 0; at < SPAN; at += LANES) {
        u32x *pairs = to[at / TILE_ITEMS * BLOCK_WORDS + at % TILE_ITEMS / LANES];
        pairs[0] = zip_words(0, words[0][at / LANES], words[1][at / LANES]);
        pairs[1] = zip_words(1, words[0][at / LANES], words[1][at / LANES]);
    }
}

INLINE void convert_block(enum kv_type kv, const struct attention *attention, const uint8_t *rows,
                          int count) {
    int size = kv_padded(attention->value_size), stored = kv_padded(attention->value_stored),
        row_bytes = attention->row_bytes;
    tile_words *values = (tile_words *)attention->values;
    const uint8_t *value = rows + attention->value_offset;
    convert_key_groups(kv, attention, rows, count);
    for (int word = 0; word < count / WORD_VALUES; word += 2, value += 2 * WORD_VALUES * row_bytes)
        for (int first = 0; first < size; first += SPAN)
            convert_values(kv, value, row_bytes, stored, first,
                           values + first / TILE_ITEMS * BLOCK_WORDS + word);
}

__attribute__((noinline))
KERNEL(attention_pv, const struct attention *attention, int row, int count, const tile_floats *weights,
       const tile_floats keep, struct lookahead *ahead) {
    int value_size = kv_padded(attention->value_size), words = count / WORD_VALUES;
    tile_words lanes[BLOCK_WORDS], *outputs = (tile_words *)(attention->outputs + row * value_size);
    for (int word = 0; word < words; word += 2) {
        FOR_VECTORS (vector)
            arrange_steps(lanes + word, vector, (u32x)weights[word][vector], (u32x)weights[word + 1][vector]);
    }
    tile_floats keeps[SIDE];
    FOR_TILE (item, SIDE, vector) keeps[item][vector] = (f32x)arrange_lanes(item, (u32x)keep[vector]);

    for (int first = 0; first < value_size; first += TILE_ITEMS, outputs += TILE_ITEMS) {
        look_ahead(ahead);
        tile_words sums[TILE_ITEMS];
        FOR_TILE (item, TILE_ITEMS, vector)
            sums[item][vector] = (u32x)((f32x)outputs[item][vector] * keeps[item % SIDE][vector]);
        const float *values = attention->values + first * BLOCK_WORDS;
        int word = 0;
        do {
            add_two_steps(ARITHMETIC_BF16, TILE_ITEMS, sums, lanes + word, values + word * TILE_ITEMS,
                          VECTOR_BYTES);
        } while ((word += 2) < words);
        FOR_TILE (item, TILE_ITEMS, vector) outputs[item][vector] = sums[item][vector];
    }
}

KERNEL(untangle_outputs, const struct attention *attention) {
    int items = (int)divide_up(attention->rows, TILE_QUERIES) * kv_padded(attention->value_size);
    for (int item = 0; item < items; item += SIDE) untangle(SIDE, (tile_words *)attention->outputs + item);
}

#define ARRANGE_OUTPUTS untangle_outputs
#include "kernels/vector/attention.h"

enum {
    CHUNK_WORDS = CHUNK / WORD_VALUES,
    STACKED_TILES = 2, // multiplied at once: 12 sums would wait for BFMMLA's latency
};

typedef tile_words bf16_rows[CHUNK_WORDS];      // a tile's rows of a K-panel
typedef uint32_t bf16_pair[SIDE * CHUNK_WORDS]; // two of its tokens

INLINE void add_to_totals(int tokens, int count, tile_words *sums, panel_sums *totals, int row) {
    untangle(tokens, sums);
    FOR_TILE (token, tokens, vector) {
        if (real_token(token, tokens, count) != token) continue;
        float *total = totals[token] + row + vector * LANES;
        store_floats(total, load_floats(total) + (f32x)sums[token][vector]);
    }
}

INLINE void bf16_tiles(int tokens, const struct k_panel *k_panel, const bf16_rows *rows,
                       const bf16_pair *pairs, struct token_range range, int row) {
    tile_words upper[TILE_TOKENS], lower[TILE_TOKENS];
    FOR_TILE (token, tokens, vector) upper[token][vector] = lower[token][vector] = (u32x){0};
    int word = 0;
    do {
        add_two_steps(ARITHMETIC_BF16, tokens, upper, rows[0] + word, *pairs + word * SIDE, sizeof *pairs);
        add_two_steps(ARITHMETIC_BF16, tokens, lower, rows[1] + word, *pairs + word * SIDE, sizeof *pairs);
    } while ((word += 2) < k_panel->columns / WORD_VALUES);
    add_to_totals(tokens, range.count, upper, k_panel->sums + range.first, row);
    add_to_totals(tokens, range.count, lower, k_panel->sums + range.first, row + TILE_ROWS);
}

KERNEL(matmul_bf16_mmla, const struct k_panel *k_panel) {
    _Alignas(CACHE_LINE) bf16_rows rows[PANEL_ROWS / TILE_ROWS];
    _Alignas(CACHE_LINE) bf16_pair pairs[TILE_TOKENS / SIDE];
    for (int word = 0; word < k_panel->columns / WORD_VALUES; word += 2) {
        FOR_TILE (tile, PANEL_ROWS / TILE_ROWS, vector) {
            const uint8_t *words =
                k_panel->weights + word * LINE_BYTES + (tile * TILE_VECTORS + vector) * VECTOR_BYTES;
            arrange_steps(rows[tile] + word, vector, load_words(words), load_words(words + LINE_BYTES));
        }
    }
    for (struct tile_walk tiles = tiles_of(k_panel); next_tile(&tiles);) {
        struct token_range range = whole_sides(&tiles, k_panel);
        const float(*chunks)[CHUNK] = (const float(*)[CHUNK])k_panel->chunks + range.first;
        for (int token = 0; token < range.count; token += SIDE)
            arrange_tokens(pairs[token / SIDE], chunks[token], chunks[MIN(token + 1, range.count - 1)],
                           CHUNK_WORDS * WORD_BYTES);
        for (int row = 0; row < PANEL_ROWS; row += STACKED_TILES * TILE_ROWS) {
            for (int tile = 0; tile < STACKED_TILES; tile++) prefetch_tile(&tiles);
            FOR_WHOLE_SIDES(range.count, bf16_tiles, k_panel, rows + row / TILE_ROWS, pairs, range, row);
        }
    }
}

KERNEL(gemv_bf16, const struct k_panel *k_panel) {
    struct tile_walk tiles = tiles_of(k_panel);
    next_tile(&tiles);
    for (int row = 0; row < PANEL_ROWS; row += TILE_ROWS)
        FOR_FEW_TOKENS(tiles.count, float_tile, TYPE_BF16, k_panel, &tiles, row);
}

KERNEL(gemv_or_gemm, const struct matmul *job) {
    walk_panels(job, job->tokens <= FEW_TILE_TOKENS ? gemv_bf16 : matmul_bf16_mmla);
}

void install_i8mm_bf16(struct kernels *kernels) {
    kernels->quantise[TYPE_BF16] = copy_activations;
    kernels->matmul[TYPE_BF16] = gemv_or_gemm;
    install_attention(kernels);
}
