// Prefill attention in int16, for AVX2 with or without VNNI. A tile whose queries fit one vector computes
// only that, on twice as many items.
//
//     queries [query tiles][key size / 2 pairs, then the scales, then each part's surpluses][TILE_QUERIES]
#pragma once

#include "kernels/x86/avx2/int16_cache.h"

enum { TILE_ITEMS = STEP_POSITIONS, TILE_DOTS = TILE_ITEMS * TILE_VECTORS };

INLINE f32x query_scales(const tile_floats *columns, int vector, int size) {
    f32x scales = splat(0);
    for (int first = 0; first < size; first += PART) {
        f32x sum = splat(0), largest = splat(0);
        for (int at = first; at < MIN(size, first + PART); at++) {
            f32x magnitude = (f32x)((u32x)columns[at][vector] & INT32_MAX);
            sum += magnitude;
            largest = larger(largest, magnitude);
        }
        scales = (f32x)larger_words(
            (u32x)scales, (u32x)larger(scale_for(largest, LARGEST_FACTOR), scale_for(sum, FACTORS_SUM)));
    }
    return scales;
}

KERNEL(arrange_queries, struct attention *attention) {
    int size = kv_padded(attention->key_size), pairs = size / 2;
    for (int row = 0; row < attention->rows; row += TILE_QUERIES) {
        tile_floats *columns = (tile_floats *)(attention->queries + row * size);
        FOR_VECTORS (vector) {
            f32x scales = query_scales(columns, vector, size), inverses = 1 / scales;
            for (int pair = 0; pair < pairs; pair++) {
                const tile_floats *low = columns + pair + pair / LANES * LANES;
                columns[pair][vector] =
                    (f32x)pair_up(low[0][vector] * inverses, low[LANES][vector] * inverses);
            }
            columns[pairs][vector] = scales;
            for (int first = 0; first < size; first += PART) {
                u32x surplus = {0};
                for (int step = first / 4; step < MIN(size, first + PART) / 4; step++) {
                    const tile_floats *low = columns + step + step / LANES * LANES;
                    surplus = add_surplus(surplus, (u32x)low[0][vector], (u32x)low[LANES][vector]);
                }
                columns[pairs + 1 + first / PART][vector] = (f32x)surplus;
            }
        }
    }
}

// Dots lie [items][vectors].
INLINE void begin_dots(int vectors, i32x *dots, const tile_floats lane_surpluses,
                       const uint32_t *item_surpluses) {
    UNROLL
    for (int dot = 0; dot < TILE_DOTS; dot++)
        dots[dot] = SUMS_IN_INT16
                        ? (i32x)(-(u32x)lane_surpluses[dot % vectors] - item_surpluses[dot / vectors])
                        : (i32x){0};
}

// Adds each lane's two pairs times each item's own two, which lie LANES apart.
INLINE void add_step(int vectors, bool is_unrolled, i32x *dots, const tile_floats first,
                     const tile_floats second, const uint32_t *items, int item_stride) {
    u32x a[TILE_VECTORS], b[TILE_VECTORS];
    FOR_VECTORS (vector)
        a[vector] = in_register((u32x)first[vector]), b[vector] = in_register((u32x)second[vector]);
    UNROLL
    for (int dot = 0; dot < TILE_DOTS; dot++) {
        const uint32_t *own = items + dot / vectors * item_stride;
        dots[dot] = dot_two_pairs(dots[dot], a[dot % vectors], b[dot % vectors], splat_word(own),
                                  splat_word(own + LANES));
        if (is_unrolled) dots[dot] = in_order(dots[dot]);
    }
}

INLINE void score_part(int vectors, const struct attention *attention, int row, int count, int part,
                       tile_floats *scores, struct lookahead *ahead) {
    int size = kv_padded(attention->key_size);
    const struct paired_keys *keys = (const struct paired_keys *)attention->keys;
    const tile_floats *queries = (const tile_floats *)(attention->queries + row * size),
                      *scales = queries + size / 2, *start = queries + part * PART / 2,
                      *end = queries + MIN(size, (part + 1) * PART) / 2;
    for (int first = 0, items = TILE_DOTS / vectors; first < count; first += items) {
        for (int tile = 0; part == 0 && tile < items / TILE_ITEMS; tile++) look_ahead(ahead);
        i32x dots[TILE_DOTS];
        begin_dots(vectors, dots, scales[1 + part], keys->parts[part].surpluses + first);
        const uint32_t *pairs = keys->parts[part].spans[0][first];
        const tile_floats *span = start;
        do {
            UNROLL
            for (int pair = 0; pair < LANES; pair++)
                add_step(vectors, true, dots, span[pair], span[pair + LANES], pairs + pair, SPAN_PAIRS);
        } while (pairs += ATTENTION_BLOCK * SPAN_PAIRS, (span += SPAN_PAIRS) < end);
        FOR_TILE (item, items, vector) {
            f32x *score = &scores[first + item][vector],
                 dot = to_floats(dots[item * vectors + vector % vectors]);
            *score =
                (part ? *score : splat(0)) + dot * (*scales)[vector % vectors] * keys->scales[first + item];
        }
    }
}

KERNEL(attention_qk, const struct attention *attention, int row, int count, tile_floats *scores,
       struct lookahead *ahead) {
    for (int part = 0; part * PART < attention->key_size; part++)
        if (attention->rows - row > LANES)
            score_part(TILE_VECTORS, attention, row, count, part, scores, ahead);
        else
            score_part(1, attention, row, count, part, scores, ahead);
}

// A q8_0 cache becomes int16 too, which AVX2 multiplies faster than whole bytes.
static __typeof__(attention_qk) *const attention_qk_q8_0 = attention_qk;

// A query tile's weights, times the values' scales.
struct paired_weights {
    tile_floats scales, surpluses, pairs[BLOCK_STEPS][2];
};

INLINE void pair_weights(int vector, const tile_floats *weights, const float *value_scales, int count,
                         struct paired_weights *to) {
    f32x scaled[ATTENTION_BLOCK], sum = splat(0);
    for (int first = 0; first < count; first += STEP_POSITIONS) {
        f32x *step = scaled + first;
        UNROLL
        for (int item = 0; item < STEP_POSITIONS; item++)
            step[item] = weights[first + item][vector] * value_scales[first + item];
        sum += (step[0] + step[1]) + (step[2] + step[3]);
    }
    to->scales[vector] = scale_for(sum, LARGEST_FACTOR);
    f32x inverse = 1 / to->scales[vector];
    u32x surplus = {0};
    for (int index = 0; index < count / STEP_POSITIONS; index++) {
        const f32x *step = scaled + index * STEP_POSITIONS;
        u32x low = pair_up(step[0] * inverse, step[1] * inverse),
             high = pair_up(step[2] * inverse, step[3] * inverse);
        to->pairs[index][0][vector] = (f32x)low;
        to->pairs[index][1][vector] = (f32x)high;
        surplus = add_surplus(surplus, low, high);
    }
    to->surpluses[vector] = (f32x)surplus;
}

INLINE void pv_vectors(int vectors, const struct attention *attention, int row, int count,
                       const tile_floats *weights, const tile_floats keep, struct lookahead *ahead) {
    int size = kv_padded(attention->value_size), steps = count / STEP_POSITIONS;
    const struct paired_values *values = (const struct paired_values *)attention->values;
    tile_floats *outputs = (tile_floats *)(attention->outputs + row * size);
    struct paired_weights paired;
    for (int vector = 0; vector < vectors; vector++)
        pair_weights(vector, weights, values->scales, count, &paired);
    for (int first = 0, items = TILE_DOTS / vectors; first < size; first += items) {
        for (int tile = 0; tile < items / TILE_ITEMS; tile++) look_ahead(ahead);
        const struct value_strip *strip = &values->strips[first / LANES];
        i32x dots[TILE_DOTS];
        begin_dots(vectors, dots, paired.surpluses, strip->surpluses[steps - 1] + first % LANES);
        int step = 0;
        do
            add_step(vectors, false, dots, paired.pairs[step][0], paired.pairs[step][1],
                     strip->pairs[step][0] + first % LANES, 1);
        while (++step < steps);
        UNROLL
        for (int dot = 0; dot < TILE_DOTS; dot++) {
            f32x *output = &outputs[first + dot / vectors][dot % vectors];
            *output = *output * keep[dot % vectors] + to_floats(dots[dot]) * paired.scales[dot % vectors];
        }
    }
}

__attribute__((noinline))
KERNEL(attention_pv, const struct attention *attention, int row, int count, const tile_floats *weights,
       const tile_floats keep, struct lookahead *ahead) {
    if (attention->rows - row > LANES)
        pv_vectors(TILE_VECTORS, attention, row, count, weights, keep, ahead);
    else
        pv_vectors(1, attention, row, count, weights, keep, ahead);
}

#define ARRANGE_QUERIES arrange_queries
#define DECODE_ROWS avx2_fp32_attention_rows
#include "kernels/vector/attention.h"

static struct attention_arithmetic int16_arithmetic(enum kv_type kv, int rows) {
    return rows <= DECODE_ROWS(kv) ? attention_arithmetic(kv, rows)
                                   : (struct attention_arithmetic){ARITHMETIC_INT16, ARITHMETIC_INT16};
}

static void install_int16_attention(struct kernels *kernels) {
    install_attention(kernels);
    kernels->attention_arithmetic = int16_arithmetic;
}
