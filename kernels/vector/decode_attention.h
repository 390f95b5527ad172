// Flash attention for the few queries that share a KV head in decode. This GQA group is padded to 2, 4 or 8
// queries, or cut into parts of that size, and the cache streams through registers once. A vector of scores
// is [run positions][gqa_size], where a run is LANES / gqa_size.
//
//     queries [GQA groups][spans]    outputs [rows][value size]
#pragma once

#include "kernels/vector/kv_words.h"

enum {
    MAX_DECODE_ROWS = LANES,
    MAX_GQA_SIZE = MAX(4, LANES / 2),
    MAX_STEP_VECTORS = ATTENTION_STEP * MAX_GQA_SIZE / LANES,
};

// One span of a GQA group's queries.
union gqa_span {
    float words[MAX_GQA_SIZE][SPAN_WORDS];
    // Against a q8_0 cache, a vector holds a run of quads of each query. It meets that run of a key,
    // repeated.
    struct {
        u32x runs[SPAN / QUAD * MAX_GQA_SIZE / LANES];
        i32x biases;
        f32x scales;
    };
};

// The smallest size that holds the rows from `row` on, or else the largest.
INLINE int padded_gqa_size(const struct attention *attention, int row) {
    int left = attention->rows - row;
    return left > MAX_GQA_SIZE / 2 ? MAX_GQA_SIZE : left > 2 ? 4 : 2;
}

KERNEL(place_query_span, enum kv_type kv, const f32x *values, int run, int member, union gqa_span *span) {
    if (kv == KV_F16) {
        for (int word = 0; word < SPAN_WORDS; word += LANES)
            store_words(span->words[member] + word, words_in_order(values + word * WORD_VALUES / LANES));
        return;
    }
    int8_t bytes[SPAN];
    f32x rounded[SPAN / LANES];
    float scale = quantise((const float *)values, SPAN, bytes, rounded);
    for (int quad = 0; quad < SPAN / QUAD; quad++) {
        span->runs[quad / run][member * run + quad % run] = ((const any_word *)bytes)[quad];
        span->scales[member * run + quad % run] = scale;
    }
}

KERNEL(decode_attention_begin, struct attention *attention, const float *const *queries, float scale) {
    union gqa_span *span = (union gqa_span *)attention->queries;
    for (int row = 0; row < attention->rows; row += MAX_GQA_SIZE)
        for (int first = 0, gqa_size = padded_gqa_size(attention, row); first < attention->key_size;
             first += SPAN, span++) {
            for (int member = 0; member < gqa_size; member++) {
                const float *query =
                    queries[MIN(row + member, attention->rows - 1)]; // padding repeats the last
                f32x values[SPAN / LANES];
                for (int at = first; at < first + SPAN; at += LANES)
                    values[(at - first) / LANES] = load_some(query + at, attention->key_size - at) * scale;
                place_query_span(attention->kv, values, LANES / gqa_size, member, span);
            }
            if (attention->kv == KV_Q8_0)
                span->biases = zero_bias(span->runs, SPAN / QUAD * gqa_size / LANES);
        }
}

// One vector of scores.
INLINE f32x score_f16(int gqa_size, const union gqa_span *queries, const uint8_t *keys, int row_bytes,
                      int spans) {
    f32x sums[LANES];
    UNROLL
    for (int lane = 0; lane < LANES; lane++) sums[lane] = splat(0);
    do {
        UNROLL
        for (int word = 0; word < SPAN_WORDS; word += LANES) {
            UNROLL
            for (int lane = 0; lane < LANES; lane++)
                sums[lane] = dot_words(sums[lane],
                                       load_key_words(keys + lane / gqa_size * row_bytes, word * WORD_VALUES),
                                       load_words(queries->words[lane % gqa_size] + word));
        }
    } while (++queries, keys += 2 * SPAN, --spans);
    sum_runs(sums, LANES, LANES);
    return sums[0];
}

// The scores of LANES / 2 positions.
INLINE void score_int8(int run, const union gqa_span *queries, const uint8_t *keys, int row_bytes, int spans,
                       f32x *scores, struct lookahead *ahead) {
    const uint8_t *scales = keys + spans * SPAN;
    f32x sums[LANES / 2];
    UNROLL
    for (int item = 0; item < LANES / 2; item++) sums[item] = splat(0);

    do {
        look_ahead(ahead); // for each span: with heads of 512, longer bursts are a sixth slower
        UNROLL
        for (int item = 0; item < LANES / 2; item++) {
            i32x dot = dot_begin(queries->biases);
            UNROLL
            for (int step = 0; step < SPAN / QUAD / run; step++) {
                u8x quants = (u8x)repeat_words(run, keys + item * row_bytes + step * run * QUAD) ^ KEY_ZERO;
                dot = dot_keys(dot, (u32x)quants, queries->runs[step]);
            }
            sums[item] += to_floats(dot_end(8, dot, queries->biases)) *
                          (queries->scales * splat_f16(scales + item * row_bytes));
        }
    } while (++queries, keys += SPAN, scales += 2, --spans);
    sum_runs(sums, LANES / 2, run);
    UNROLL
    for (int vector = 0; vector < LANES / 2 / run; vector++) scores[vector] = sums[vector];
}

INLINE void qk_step(int gqa_size, enum kv_type kv, const struct attention *attention, int row,
                    const uint8_t *rows, f32x *scores, struct lookahead ahead) {
    int run = LANES / gqa_size, spans = kv_padded(attention->key_size) / SPAN,
        positions = kv == KV_F16 ? run : LANES / 2;
    const union gqa_span *queries = (const union gqa_span *)attention->queries + row / MAX_GQA_SIZE * spans;
    ahead.share /= ATTENTION_STEP / positions * (kv == KV_F16 ? 1 : spans);
    for (int first = 0; first < ATTENTION_STEP; first += positions) {
        if (kv == KV_F16) {
            look_ahead(&ahead);
            scores[first / run] = score_f16(gqa_size, queries, rows + first * attention->row_bytes,
                                            attention->row_bytes, spans);
        } else {
            score_int8(run, queries, rows + first * attention->row_bytes, attention->row_bytes, spans,
                       scores + first / run, &ahead);
        }
    }
}

// The online softmax's rescaling: raises the maximums to cover `highest`, and shrinks what was summed under
// the old ones. After the first positions it is rare.
KERNEL(raise_maximums, struct attention *attention, int row, int gqa_size, const f32x *highest, f32x *sums) {
    int value_size = kv_padded(attention->value_size);
    for (int member = 0; member < gqa_size; member++, row++) {
        float maximum = attention->maximums[row];
        for (int lane = member; lane < LANES; lane += gqa_size) maximum = MAX(maximum, (*highest)[lane]);
        if (maximum == attention->maximums[row]) continue;
        f32x keep = power_of_two(splat(attention->maximums[row] - maximum));
        attention->maximums[row] = maximum;
        attention->sums[row] *= keep[0];
        for (int lane = member; lane < LANES; lane += gqa_size) (*sums)[lane] *= keep[0];
        float *output = attention->outputs + row * value_size;
        for (int at = 0; at < value_size; at += LANES)
            store_floats(output + at, load_floats(output + at) * keep);
    }
}

// Turns scores into words of weights in place: a word's positions are one vector of scores apart.
INLINE void softmax_step(int gqa_size, struct attention *attention, int row, int position, f32x *scores,
                         f32x *sums) {
    int run = LANES / gqa_size, vectors = ATTENTION_STEP / run;
    i32x ages =
        (i32x)repeat_words(gqa_size, attention->positions + row) - position - lane_numbers() / gqa_size;
    f32x highest = splat(LOWEST_SCORE);
    for (int vector = 0; vector < vectors; vector++, ages -= run) {
        scores[vector] = hide_unseen(scores[vector], ages, attention->window);
        highest = larger(highest, scores[vector]);
    }
    if (any_greater(highest, (f32x)repeat_words(gqa_size, attention->maximums + row)))
        raise_maximums(attention, row, gqa_size, &highest, sums);

    f32x maximums = (f32x)repeat_words(gqa_size, attention->maximums + row), sum = *sums;
    for (int vector = 0; vector < vectors; vector += WORD_VALUES) {
        f32x weights[WORD_VALUES];
        UNROLL
        for (int part = 0; part < WORD_VALUES; part++) {
            weights[part] = power_of_two(scores[vector + part] - maximums);
            sum += weights[part];
        }
        scores[vector / WORD_VALUES] = (f32x)words_across(weights);
    }
    *sums = sum;
}

INLINE void pv_step(int gqa_size, enum kv_type kv, const struct attention *attention, int row,
                    const uint8_t *rows, const float *weights, struct lookahead ahead) {
    int value_size = kv_padded(attention->value_size), stored = kv_padded(attention->value_stored);
    int row_bytes = attention->row_bytes, run = LANES / gqa_size, tiles = value_size / (TILE_VECTORS * LANES);
    ahead.share /= tiles * ATTENTION_STEP / WORD_VALUES / run;
    for (int tile = 0; tile < tiles; tile++) {
        int at = tile * TILE_VECTORS * LANES;
        float *outputs = attention->outputs + row * value_size + at;
        const uint8_t *value = rows + attention->value_offset;
        f32x sums[MAX_GQA_SIZE][TILE_VECTORS];
        FOR_TILE (member, gqa_size, vector)
            sums[member][vector] = load_floats(outputs + member * value_size + vector * LANES);
        for (const float *weight = weights; weight < weights + ATTENTION_STEP / WORD_VALUES * gqa_size;
             value += WORD_VALUES * run * row_bytes) {
            look_ahead(&ahead);
            UNROLL
            for (int word = 0; word < run; word++, weight += gqa_size) {
                FOR_TILE (member, gqa_size, vector)
                    sums[member][vector] = dot_words(sums[member][vector],
                                                     value_words(kv, value + word * row_bytes,
                                                                 run * row_bytes, stored, at, vector * LANES),
                                                     splat_word(weight + member));
            }
        }
        FOR_TILE (member, gqa_size, vector)
            store_floats(outputs + member * value_size + vector * LANES, sums[member][vector]);
    }
}

// The first GQA group prefetches the next step meanwhile: half 0 during Q x K, and half 1 during P x V. Of
// listed rows, it prefetches those that will be gathered into this step's place.
INLINE struct lookahead half_step_ahead(const struct attention *attention, bool is_listed, int row,
                                        const uint8_t *rows, int position, int half) {
    enum { HALF = ATTENTION_STEP / 2 };
    int bytes = HALF * attention->row_bytes, first = MIN(attention->upcoming.count, position + half * HALF);
    struct lookahead ahead = {rows + (2 + half) * bytes, row == 0 ? bytes : 0,
                              .row_bytes = attention->row_bytes};
    if (is_listed)
        ahead.listed = (struct listed_rows){attention->upcoming.rows + first,
                                            MIN(HALF, attention->upcoming.count - first)};
    return ahead;
}

INLINE void attend_step(int gqa_size, enum kv_type kv, bool is_listed, struct attention *attention, int row,
                        const uint8_t *rows, int position, f32x *sums) {
    f32x scores[MAX_STEP_VECTORS];
    qk_step(gqa_size, kv, attention, row, rows, scores,
            half_step_ahead(attention, is_listed, row, rows, position, 0));
    softmax_step(gqa_size, attention, row, position, scores, &sums[row / MAX_GQA_SIZE]);
    pv_step(gqa_size, kv, attention, row, rows, (const float *)scores,
            half_step_ahead(attention, is_listed, row, rows, position, 1));
}

// Only the largest GQA groups are compiled for listed rows, since the sparse models have those.
INLINE void attend_steps(enum kv_type kv, struct attention *attention, const uint8_t *rows, int position,
                         int count, f32x *sums) {
    for (int end = position + count; position < end;
         position += ATTENTION_STEP, rows += ATTENTION_STEP * attention->row_bytes) {
        for (int row = 0; row < attention->rows; row += MAX_GQA_SIZE) {
            int gqa_size = padded_gqa_size(attention, row);
            if (gqa_size == MAX_GQA_SIZE && attention->upcoming.count)
                attend_step(MAX_GQA_SIZE, kv, true, attention, row, rows, position, sums);
            else if (gqa_size == MAX_GQA_SIZE)
                attend_step(MAX_GQA_SIZE, kv, false, attention, row, rows, position, sums);
            else if (gqa_size == 2)
                attend_step(2, kv, false, attention, row, rows, position, sums);
            else if (MAX_GQA_SIZE > 4)
                attend_step(4, kv, false, attention, row, rows, position, sums);
        }
    }
}

KERNEL(decode_attention, struct attention *attention, const uint8_t *rows, int position, int count) {
    f32x sums[MAX_DECODE_ROWS / MAX_GQA_SIZE] = {{0}};
    if (attention->kv == KV_F16)
        attend_steps(KV_F16, attention, rows, position, count, sums);
    else
        attend_steps(KV_Q8_0, attention, rows, position, count, sums);
    for (int row = 0; row < attention->rows; row += MAX_GQA_SIZE)
        for (int lane = 0, gqa_size = padded_gqa_size(attention, row); lane < LANES; lane++)
            attention->sums[row + lane % gqa_size] += sums[row / MAX_GQA_SIZE][lane];
}

KERNEL(decode_attention_finish, struct attention *attention, float *const *outputs) {
    int size = attention->value_size;
    for (int row = 0; row < attention->rows; row++) {
        f32x inverse = inverse_or_zero(splat(attention->sums[row]));
        for (int at = 0; at < size; at += LANES)
            store_some(outputs[row] + at,
                       load_floats(attention->outputs + row * kv_padded(size) + at) * inverse, size - at);
    }
}
