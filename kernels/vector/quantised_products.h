// Quantised weights times int8 activations.
//
// A few tokens unpack the weights in registers as they stream past. More expand a patch into the
// L1 cache, so that the unpacking is paid once and their tiles do little but dot products.
#pragma once

#include "kernels/vector/int8_operand.h"
#include "kernels/vector/panels.h"
#include "kernels/vector/unpack.h"

// 16-bit sums hold 32 columns of 4 bits, or 16 of 5.
INLINE int group_runs(struct type_traits type) { return SUMS_IN_PAIRS && dot_bits(type) == 5 ? 2 : 1; }
INLINE int run_bits(struct type_traits type) { return dot_bits(type) + 1 - group_runs(type); }

// Widening them is a multiplication, which can take a wide block's integer scale along for nothing.
INLINE bool scales_in_integers(struct type_traits type) {
    return SUMS_IN_PAIRS && has_super_blocks(type) && run_bits(type) <= 4;
}

// Whole bytes multiply as magnitudes of 7 bits, by values that have taken their signs. An expanded patch
// holds the signs as masks, since complementing a value leaves the multipliers free.
enum { MAGNITUDE_BITS = 7 };
INLINE bool splits_signs(struct type_traits type) { return SUMS_IN_PAIRS && dot_bits(type) == 8; }

typedef f32x tile_floats[TILE_VECTORS];
typedef u32x tile_words[TILE_VECTORS];

// A tile's rows of a patch, unpacked. A wide block's minimums stay integers in pairs, so that one 16-bit dot
// product with the groups' sums does two groups.
struct expanded {
    tile_words levels[CHUNK / QUAD];
    tile_floats scales[MAX_GROUPS];    // or integers, in both halves of a word...
    tile_floats block_scales;          // ...and what multiplies those
    tile_floats minimums[CHUNK_SPANS]; // one for each block
    u32x minimum_pairs[TILE_VECTORS][MAX_GROUPS / 2];
    tile_words signs[SUMS_IN_PAIRS ? CHUNK / QUAD : 1], sign_biases[CHUNK_SPANS];
};

INLINE void unpack_block_scales(struct type_traits type, const uint8_t *block, int row, int index,
                                struct expanded *to) {
    int groups = type.block / type.group;
    UNROLL
    for (int vector = 0; vector < TILE_VECTORS; vector++, row += LANES) {
        if (scales_in_integers(type)) to->block_scales[vector] = load_f16(block + 2 * row);
        UNROLL
        for (int group = 0; group < groups; group++)
            to->scales[index + group][vector] = scales_in_integers(type)
                                                    ? (f32x)unpack_scale_twice(type, block, row, group)
                                                    : unpack_scale(type, block, row, group);
        if (!has_minimum(type)) continue;
        to->minimums[index][vector] = unpack_minimum(type, block, row);
        unpack_minimum_pairs(type, block, row, to->minimum_pairs[vector]);
    }
}

// A narrow block is one span, and brings its scales along.
INLINE void unpack_span(struct type_traits type, const uint8_t *weights, int row, int span,
                        tile_words *levels, struct expanded *to) {
    const uint8_t *block = has_super_blocks(type) ? weights : weights + span * packed_block_bytes(type);
    if (!has_super_blocks(type)) unpack_block_scales(type, block, row, span, to);
    FOR_TILE (quad, SPAN_QUADS, vector)
        levels[quad][vector] =
            unpack_levels(type, block, row + vector * LANES, has_super_blocks(type) ? span : 0, quad);
}

// A complement is one short of a negation, for which the bias makes up.
INLINE void split_signs(const tile_words *levels, int span, struct expanded *to) {
    typedef uint8_t bytes __attribute__((vector_size(VECTOR_BYTES)));
    typedef int8_t signed_bytes __attribute__((vector_size(VECTOR_BYTES)));
    i32x lost[TILE_VECTORS] = {0};
    FOR_TILE (quad, SPAN_QUADS, vector) {
        bytes centred = (bytes)IN_REGISTER(levels[quad][vector] ^ BYTE_ZERO * 0x01010101U),
              signs = (bytes)((signed_bytes)centred < 0);
        u32x magnitudes = (u32x)((centred ^ signs) - signs);
        to->levels[span * SPAN_QUADS + quad][vector] = magnitudes;
        to->signs[span * SPAN_QUADS + quad][vector] = (u32x)signs;
        lost[vector] = IN_ORDER(dot_step(4, lost[vector], magnitudes, (u32x)signs));
    }
    FOR_BAND (vector) to->sign_biases[span][vector] = (u32x)-dot_end(4, lost[vector], (i32x){0});
}

INLINE void expand_span(struct type_traits type, const uint8_t *weights, int row, int span,
                        struct expanded *to) {
    tile_words whole_bytes[SPAN_QUADS];
    unpack_span(type, weights, row, span, splits_signs(type) ? whole_bytes : to->levels + span * SPAN_QUADS,
                to);
    if (splits_signs(type)) split_signs(whole_bytes, span, to);
}

// Before the block's minimum and the token's scale.
INLINE f32x minimums_dot(struct type_traits type, const u32x *minimum_pairs, const struct int8_chunk *chunk) {
    i32x dot = {0};
    UNROLL
    for (int pair = 0; pair < CHUNK / type.group / 2; pair++)
        dot = dot_int16(dot, minimum_pairs[pair], splat_word(chunk->integer_sums + 2 * pair));
    return to_floats(dot);
}

// What a wide block's minimums add to a token's product.
INLINE f32x minimums_term(struct type_traits type, const struct expanded *weights,
                          const struct int8_chunk *chunk, int vector) {
    if (!has_super_blocks(type) || !has_minimum(type)) return splat(0);
    return -weights->minimums[0][vector] * minimums_dot(type, weights->minimum_pairs[vector], chunk);
}

INLINE void begin_sums(int tokens, struct type_traits type, const struct expanded *weights,
                       const struct int8_chunk *chunks, tile_floats *sums) {
    FOR_TILE (token, tokens, vector)
        sums[token][vector] =
            scales_in_integers(type) ? splat(0) : minimums_term(type, weights, chunks + token, vector);
}

INLINE i32x group_bias(struct type_traits type, const struct int8_chunk *chunk, int group) {
    return has_minimum(type) ? (i32x){0} : (i32x)splat_word(&chunk->biases[group]);
}

// `sum` and `scale` hold integers where the type scales_in_integers.
INLINE f32x add_scaled(struct type_traits type, int bits, f32x sum, i32x dots, i32x bias, f32x scale) {
    return scales_in_integers(type) ? (f32x)dot_int16((i32x)sum, (u32x)dots, (u32x)scale)
                                    : sum + scale * to_floats(dot_end(bits, dots, bias));
}

INLINE void add_run(int tokens, struct type_traits type, const struct expanded *weights,
                    const tile_words *levels, bool is_split, int group, int run,
                    const struct int8_chunk *chunks, tile_floats *sums) {
    int bits = is_split ? MAGNITUDE_BITS : run_bits(type), quads = type.group / QUAD / group_runs(type);
    i32x dots[TILE_TOKENS][TILE_VECTORS], biases[TILE_TOKENS];
    FOR_TILE (token, tokens, vector) {
        biases[token] = group_bias(type, chunks + token, group);
        dots[token][vector] = is_split ? (i32x)weights->sign_biases[group][vector] : dot_begin(biases[token]);
    }
    UNROLL
    for (int quad = run * quads; quad < (run + 1) * quads; quad++) {
        tile_words held = {IN_REGISTER(levels[quad][0]), IN_REGISTER(levels[quad][1])};
        FOR_TOKENS (token, tokens) {
            FOR_BAND (vector) {
                u32x values = splat_word(chunks[token].values + group * type.group + quad * QUAD);
                if (is_split) values ^= weights->signs[group * SPAN_QUADS + quad][vector];
                dots[token][vector] = dot_step(bits, dots[token][vector], held[vector], values);
            }
            FOR_BAND (vector) dots[token][vector] = IN_ORDER(dots[token][vector]);
        }
    }
    FOR_TILE (token, tokens, vector) {
        f32x *sum = &sums[token][vector];
        f32x scale = weights->scales[group][vector];
        if (!has_super_blocks(type)) scale *= chunks[token].scales[group];
        *sum = add_scaled(type, bits, *sum, dots[token][vector], biases[token], scale);
        if (has_minimum(type) && !has_super_blocks(type) && run == 0)
            *sum -= weights->minimums[group][vector] * chunks[token].sums[group];
    }
}

INLINE void add_group(int tokens, struct type_traits type, const struct expanded *weights,
                      const tile_words *levels, bool is_split, int group, const struct int8_chunk *chunks,
                      tile_floats *sums) {
    UNROLL
    for (int run = 0; run < group_runs(type); run++)
        add_run(tokens, type, weights, levels, is_split, group, run, chunks, sums);
}

INLINE void end_sums(int tokens, struct type_traits type, const struct expanded *weights,
                     const struct int8_chunk *chunks, tile_floats *sums, panel_sums *totals, int row) {
    FOR_TILE (token, tokens, vector) {
        float *total = totals[token] + row + vector * LANES;
        f32x sum = sums[token][vector];
        if (scales_in_integers(type))
            sum = to_floats((i32x)sum) * weights->block_scales[vector] +
                  minimums_term(type, weights, chunks + token, vector);
        store_floats(total,
                     load_floats(total) + sum * (has_super_blocks(type) ? chunks[token].scales[0] : 1));
    }
}

// The loop over spans stays rolled: unrolled, its loads mislead the hardware prefetcher and stream a third
// slower.
INLINE void stream_tile(int tokens, struct type_traits type, const struct patch *patch, int row) {
    const struct int8_chunk *chunk = (const struct int8_chunk *)patch->chunks;
    int share = (int)panel_bytes(type, CHUNK) / CHUNK_SPANS * TILE_ROWS / PANEL_ROWS,
        groups = SPAN / type.group;
    const uint8_t *ahead = patch->ahead + row * patch->bytes / PANEL_ROWS;
    struct expanded scales;
    tile_floats sums[TILE_TOKENS];
    if (has_super_blocks(type)) unpack_block_scales(type, patch->weights, row, 0, &scales);
    begin_sums(tokens, type, &scales, chunk, sums);
    for (int span = 0; span < patch->columns / SPAN; span++, ahead += share) {
        UNROLL
        for (int offset = 0; offset < share; offset += CACHE_LINE) __builtin_prefetch(ahead + offset);
        tile_words levels[SPAN_QUADS];
        if (SUMS_IN_PAIRS)
            __asm__("" : "+m"(sums)); // 16 registers do not hold these too, and gcc's spills cost more
        unpack_span(type, patch->weights, row, span, levels, &scales);
        UNROLL
        for (int group = 0; group < groups; group++)
            add_group(tokens, type, &scales, levels + group * type.group / QUAD, false, span * groups + group,
                      chunk, sums);
    }
    end_sums(tokens, type, &scales, chunk, sums, patch->sums, row);
}

// The first tile expands each span just before it uses it, on ports that the dot products leave idle.
INLINE void quantised_tile(int tokens, struct type_traits type, const struct patch *patch,
                           struct tiles *tiles, struct expanded *weights, int row) {
    const struct int8_chunk *chunks = (const struct int8_chunk *)patch->chunks + tiles->first;
    tile_floats sums[TILE_TOKENS];
    begin_sums(tokens, type, weights, chunks, sums);
    for (int group = 0, groups = SPAN / type.group; group < patch->columns / type.group; group++) {
        if (group % groups == 0) {
            prefetch_span(tiles);
            if (tiles->first == 0) expand_span(type, patch->weights, row, group / groups, weights);
        }
        add_group(tokens, type, weights, weights->levels + group * (type.group / QUAD), splits_signs(type),
                  group, chunks, sums);
    }
    end_sums(tokens, type, weights, chunks, sums, patch->sums + tiles->first, row);
}

INLINE void quantised_patch(struct type_traits type, const struct patch *patch) {
    if (patch->tokens <= FEW_TILE_TOKENS) {
        for (int row = 0; row < PANEL_ROWS; row += TILE_ROWS)
            FOR_FEW_TOKENS(patch->tokens, stream_tile, type, patch, row);
        return;
    }
    struct expanded expanded[PANEL_ROWS / TILE_ROWS];
    for (int row = 0; has_super_blocks(type) && row < PANEL_ROWS; row += TILE_ROWS)
        unpack_block_scales(type, patch->weights, row, 0, &expanded[row / TILE_ROWS]);
    for (struct tiles tiles = tiles_of(patch); next_tile(&tiles);)
        for (int row = 0; row < PANEL_ROWS; row += TILE_ROWS)
            FOR_TILE_TOKENS(tiles.count, quantised_tile, type, patch, &tiles, &expanded[row / TILE_ROWS],
                            row);
}

#define DEFINE_PATCH(type, ...)                                                                              \
    static void patch_##type(const struct patch *patch) { quantised_patch(type_traits[type], patch); }
QUANTISED_TYPES(DEFINE_PATCH)

static void multiply_quantised(const struct matmul *job) {
#define NAME_PATCH(type, ...) [type] = patch_##type,
    static patch_kernel *const patches[TYPE_COUNT] = { QUANTISED_TYPES(NAME_PATCH) };
    walk_panels(job, patches[job->type]);
}

static void install_quantised_products(struct kernels *kernels) {
    for (int type = 0; type < TYPE_COUNT; type++) {
        if (!is_quantised(type_traits[type])) continue;
        kernels->quantise[type] = prepare_int8;
        kernels->matmul[type] = multiply_quantised;
    }
}
