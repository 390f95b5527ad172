// Flash attention for many queries of one KV head: prefill, and MLA's decode. Each lane is a query, so the
// softmax never crosses lanes. A block of the cache is converted once and serves every query tile. The ISA's
// register tiles come first; see part 3 of kernels/vector/isa.h.
//
//     queries [query tiles][key words][TILE_QUERIES]    outputs [query tiles][value size][TILE_QUERIES]
#pragma once

#include "kernels/vector/kv_words.h"

// Tiles that convert a q8_0 cache to a wider type have only one way to score.
INLINE bool scores_in_int8(enum kv_type kv) { return kv == KV_Q8_0 && attention_qk_q8_0 != attention_qk; }

INLINE void query_tile_scores(const struct attention *attention, int row, int count, tile_floats *scores,
                              struct lookahead *ahead) {
    (scores_in_int8(attention->kv) ? attention_qk_q8_0 : attention_qk)(attention, row, count, scores, ahead);
}

// One step of the online softmax. Scores become words of weights in place, and `keep` is the factor that
// rescales the outputs so far.
KERNEL(attention_softmax, struct attention *attention, int row, int count, tile_floats *scores,
       tile_floats keep) {
    tile_floats maximums, sums;
    FOR_VECTORS (vector) maximums[vector] = load_floats(attention->maximums + row + vector * LANES);
    for (int item = 0; item < count; item += 2) {
        FOR_VECTORS (vector)
            maximums[vector] =
                larger(maximums[vector], larger(scores[item][vector], scores[item + 1][vector]));
    }
    FOR_VECTORS (vector) {
        keep[vector] =
            power_of_two(load_floats(attention->maximums + row + vector * LANES) - maximums[vector]);
        sums[vector] = load_floats(attention->sums + row + vector * LANES) * keep[vector];
        store_floats(attention->maximums + row + vector * LANES, maximums[vector]);
    }
    for (int word = 0; word < count / WORD_VALUES; word++) {
        FOR_VECTORS (vector) {
            f32x weights[WORD_VALUES];
            UNROLL
            for (int part = 0; part < WORD_VALUES; part++)
                weights[part] = power_of_two(scores[word * WORD_VALUES + part][vector] - maximums[vector]);
            sums[vector] += WORD_VALUES == 1 ? weights[0] : weights[0] + weights[WORD_VALUES - 1];
            scores[word][vector] = (f32x)words_across(weights);
        }
    }
    FOR_VECTORS (vector) store_floats(attention->sums + row + vector * LANES, sums[vector]);
}

// Rows are in order of position, so the query tile's first and last bound what it sees.
KERNEL(attend_query_tile, struct attention *attention, int row, int position, int count,
       struct lookahead *ahead) {
    const int32_t *positions = attention->positions + row;
    count = (int)round_up(MAX(0, MIN(count, positions[TILE_QUERIES - 1] + 1 - position)), TILE_ITEMS);
    if (count == 0 || positions[0] - (position + count - 1) >= attention->window) return;

    _Alignas(CACHE_LINE) tile_floats scores[ATTENTION_BLOCK], keep;
    query_tile_scores(attention, row, count, scores, ahead);
    if (position + count - 1 > positions[0] || positions[TILE_QUERIES - 1] - position >= attention->window)
        for (int item = 0; item < count; item++) {
            FOR_VECTORS (vector) {
                i32x ages = (i32x)load_words(positions + vector * LANES) - (position + item);
                scores[item][vector] = hide_unseen(scores[item][vector], ages, attention->window);
            }
        }
    attention_softmax(attention, row, count, scores, keep);
    attention_pv(attention, row, count, scores, keep, ahead);
}

// Converts `count` positions. The next block's prefetching is spread over the `tiles` that work on this one.
static struct lookahead begin_block(const struct attention *attention, const uint8_t *rows, int count,
                                    int tiles) {
    if (attention->kv == KV_F16)
        convert_block(KV_F16, attention, rows, count);
    else
        convert_block(KV_Q8_0, attention, rows, count);
    int block_bytes = ATTENTION_BLOCK * attention->row_bytes;
    int share =
        attention->upcoming.count ? attention->row_bytes : (int)round_up(block_bytes / tiles, CACHE_LINE);
    return (struct lookahead){rows + block_bytes, share, attention->upcoming,
                              .row_bytes = attention->row_bytes};
}

KERNEL(prefill_attention, struct attention *attention, const uint8_t *rows, int position, int count) {
    int block_bytes = ATTENTION_BLOCK * attention->row_bytes;
    int tiles = (int)divide_up(attention->rows, TILE_QUERIES) *
                (ATTENTION_BLOCK + kv_padded(attention->value_size)) / TILE_ITEMS;
    for (int first = 0; first < count; first += ATTENTION_BLOCK, rows += block_bytes) {
        int block = (int)round_up(MIN(ATTENTION_BLOCK, count - first), TILE_ITEMS);
        struct lookahead ahead = begin_block(attention, rows, block, tiles);
        for (int row = 0; row < attention->rows; row += TILE_QUERIES)
            attend_query_tile(attention, row, position + first, block, &ahead);
    }
}

// Queries and outputs are walked across LANES rows at a time, which the hardware's prefetcher does not
// follow.
INLINE void prefetch_next_rows(const struct attention *attention, const float *const *rows, int row, int at) {
    for (int next = row + LANES; next < MIN(row + 2 * LANES, attention->rows); next++)
        __builtin_prefetch(rows[next] + at);
}

// Values `at` and on of LANES consecutive queries, an element in each vector. Padding repeats the last query.
INLINE void load_query_columns(const struct attention *attention, const float *const *queries, int row,
                               int at, float scale, f32x columns[LANES]) {
    UNROLL
    for (int lane = 0; lane < LANES; lane++)
        columns[lane] =
            load_some(queries[MIN(row + lane, attention->rows - 1)] + at, attention->key_size - at) * scale;
    prefetch_next_rows(attention, queries, row, at);
    transpose(columns);
}

INLINE void quantise_query_span(const f32x columns[SPAN], int vector, struct query_span *span) {
    u32x magnitudes = {0};
    for (int at = 0; at < SPAN; at++) magnitudes = larger_words(magnitudes, (u32x)columns[at] & INT32_MAX);
    f32x largest = (f32x)magnitudes, inverse = choose(largest > 0, 127 / largest, splat(0));

    for (int quad = 0; quad < SPAN / QUAD; quad++) {
        u32x bytes = {0};
        UNROLL
        for (int byte = 0; byte < QUAD; byte++) {
            u32x value = (u32x)round_to_integers(columns[quad * QUAD + byte] * inverse);
            bytes |= (value & 0xff) << 8 * byte;
        }
        span->values[vector][quad] = bytes;
    }
    span->biases[vector] = zero_bias(span->values[vector], SPAN / QUAD);
    span->scales[vector] = largest / 127;
}

KERNEL(prefill_attention_begin, struct attention *attention, const float *const *queries, float scale) {
    int spans = kv_padded(attention->key_size) / SPAN;
    for (int row = 0; row < round_up(attention->rows, TILE_QUERIES); row += LANES)
        for (int span = 0, vector = row % TILE_QUERIES / LANES; span < spans; span++) {
            f32x columns[SPAN];
            for (int at = 0; at < SPAN; at += LANES)
                load_query_columns(attention, queries, row, span * SPAN + at, scale, columns + at);
            int index = row / TILE_QUERIES * spans + span;
            if (scores_in_int8(attention->kv))
                quantise_query_span(columns, vector, (struct query_span *)attention->queries + index);
            else
                for (int at = 0; at < SPAN; at += WORD_VALUES)
                    ((tile_floats *)attention->queries)[(index * SPAN + at) / WORD_VALUES][vector] =
                        (f32x)words_across(columns + at);
        }
#ifdef ARRANGE_QUERIES
    ARRANGE_QUERIES(attention);
#endif
}

KERNEL(prefill_attention_finish, struct attention *attention, float *const *outputs) {
#ifdef ARRANGE_OUTPUTS
    ARRANGE_OUTPUTS(attention);
#endif
    int size = attention->value_size;
    for (int row = 0; row < attention->rows; row += LANES) {
        const tile_floats *sums =
            (const tile_floats *)attention->outputs + row / TILE_QUERIES * kv_padded(size);
        f32x inverse = inverse_or_zero(load_floats(attention->sums + row));
        for (int at = 0; at < size; at += LANES) {
            f32x values[LANES];
            UNROLL
            for (int lane = 0; lane < LANES; lane++)
                values[lane] = sums[at + lane][row % TILE_QUERIES / LANES] * inverse;
            prefetch_next_rows(attention, (const float *const *)outputs, row, at);
            transpose(values);
            for (int lane = 0; lane < MIN(LANES, attention->rows - row); lane++)
                store_some(outputs[row + lane] + at, values[lane], size - at);
        }
    }
}
