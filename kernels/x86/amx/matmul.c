// GEMM of quantised and bf16 weights on AMX. Quantised ones take the AVX-512 kernels' activations and form
// the same integer sums, so the two differ only in how floats round.
//
// A round multiplies two stripes of tokens by part of a K-panel, and stores its sums. The vector units scale
// and add those while the tiles do the next round.
#define ISA "amx"
#include "kernels/x86/amx/planes.h"

#include "kernels/vector/panels.h"
#include "kernels/vector/quantise.h"

typedef f32x square_sums[2 * STRIPE][SIDES];

struct amx_round {
    int first, end; // the tokens that it adds to
    int upper;      // the token that its upper stripe starts at, which is earlier where that would overrun
    int lower;      // tokens from there to the lower stripe, which may overlap it; 0 if there is none
    int half, span; // of quantised weights: the rows, and the first of two small blocks
    square_sums *sums;
};

// Stripes are of equal size, since a tile multiplication's time grows with its rows.
INLINE int stripe_tokens(int tokens) { return (int)divide_up(tokens, divide_up(tokens, STRIPE)); }

INLINE int round_steps(struct type_traits type, int columns) {
    return !is_quantised(type) ? columns / SPAN : has_super_blocks(type) ? CHUNK / QUAD / STEP_LINES : 1;
}

INLINE f32x scaled_super_block(struct type_traits type, const f32x dots[SIDES], const struct planes *planes,
                               const struct int8_chunk *chunk) {
    f32x sum = planes->scales[0] * to_floats((i32x)dots[0]);
    if (plane_count(type) == 2) sum += planes->scales[1] * to_floats((i32x)dots[1]);
    return has_minimum(type) ? sum - planes->minimums[0] * minimums_dot(type, planes->minimum_pairs, chunk)
                             : sum;
}

INLINE void add_token(struct type_traits type, const struct amx_round *round,
                      const struct planes *restrict planes, const struct int8_chunk *chunk,
                      const f32x dots[SIDES], f32x *restrict totals) {
    if (!is_quantised(type)) {
        FOR_VECTORS (side) totals[side] += dots[side];
    } else if (has_super_blocks(type)) {
        totals[round->half] += scaled_super_block(type, dots, planes, chunk) * chunk->scales[0];
    } else {
        f32x total = totals[round->half];
        FOR_VECTORS (side) {
            int span = round->span + side;
            total += planes->scales[span] * chunk->scales[span] * to_floats((i32x)dots[side]);
            if (has_minimum(type)) total -= planes->minimums[span] * chunk->sums[span];
        }
        totals[round->half] = total;
    }
}

// Adds the round's next `count` tokens to the panel's sums.
INLINE void add_round(struct type_traits type, const struct k_panel *k_panel, const struct planes *planes,
                      struct amx_round *round, int count) {
    const struct int8_chunk *chunks = (const struct int8_chunk *)k_panel->chunks;
    panel_sums *totals = k_panel->sums;
    for (int end = MIN(round->end, round->first + count); round->first < end; round->first++)
        add_token(type, round, &planes[round->half], &chunks[round->first],
                  (*round->sums)[round->first - round->upper], (f32x *)totals[round->first]);
}

// The weights ahead are prefetched a share at each span expanded and each step, so that memory streams
// evenly.
struct weight_prefetch {
    const uint8_t *next, *end;
    int share;
};

INLINE void stream_share(struct weight_prefetch *stream) {
    for (const uint8_t *end = MIN(stream->end, stream->next + stream->share); stream->next < end;
         stream->next += CACHE_LINE)
        __builtin_prefetch(stream->next, 0,
                           2); // to L2, since the lines, the sums and the activations fill L1
}

INLINE void expand_half(struct type_traits type, const struct k_panel *k_panel, int row,
                        struct weight_prefetch *stream, struct planes *to) {
    i32x subscales[MAX_GROUPS];
    int spans = has_super_blocks(type) ? CHUNK_SPANS : k_panel->columns / SPAN;
    if (has_super_blocks(type)) expand_subscales(type, k_panel->weights, row, subscales, to);
    for (int span = 0; span < spans; span++) {
        stream_share(stream);
        if (has_super_blocks(type))
            expand_super_block_span(type, k_panel->weights, row, span, subscales, to);
        else
            expand_small_block(type, k_panel->weights + span * packed_block_bytes(type), row, span, to);
    }
    if (spans % SIDES) to->scales[spans] = to->minimums[spans] = splat(0); // the last step's missing span
}

INLINE void run_round(struct type_traits type, const struct k_panel *k_panel, const struct planes *planes,
                      struct weight_prefetch *stream, struct amx_round round, struct amx_round *previous) {
    int steps = round_steps(type, k_panel->columns), lower = round.lower;
    const uint8_t *items = k_panel->chunks + round.upper * chunk_bytes(type) + round.span * SPAN;
    const uint8_t *lines = is_quantised(type)
                               ? (const uint8_t *)planes[round.half].lines[round.span * SPAN_QUADS]
                               : k_panel->weights;
    square_clear();
    for (int step = 0; step < steps; step++, items += VECTOR_BYTES, lines += STEP_LINES * LINE_STRIDE) {
        square_step(plane_format(type, 0), plane_format(type, 1), items, chunk_bytes(type), lower, lines);
        stream_share(stream);
        add_round(type, k_panel, planes, previous, (int)divide_up(2 * STRIPE, steps));
    }
    square_store(plane_count(type), *round.sums, lower);
    *previous = round;
}

INLINE void amx_matmul(struct type_traits type, const struct k_panel *k_panel) {
    struct planes planes[HALVES];
    square_sums sums[2];
    int stripe = stripe_tokens(k_panel->tokens), halves = is_quantised(type) ? HALVES : 1;
    int spans = is_quantised(type) && !has_super_blocks(type) ? k_panel->columns / SPAN : 1;
    int shares =
        halves * CHUNK_SPANS / 2 * ((int)divide_up(k_panel->tokens, 2 * STRIPE) + 2 * is_quantised(type));
    struct weight_prefetch stream = {k_panel->ahead, k_panel->ahead + k_panel->bytes,
                                     (int)divide_up(k_panel->bytes, shares)};
    for (int half = 0; is_quantised(type) && half < HALVES; half++)
        expand_half(type, k_panel, half * LANES, &stream, &planes[half]);

    struct amx_round previous = {0};
    for (int first = 0, turn = 0; first < k_panel->tokens; first += 2 * stripe)
        for (int span = 0; span < spans; span += SIDES)
            for (int half = 0; half < halves; half++, turn ^= 1) {
                int end = MIN(k_panel->tokens, first + 2 * stripe), upper = MIN(first, end - stripe);
                struct amx_round round = {first, end, upper, end - stripe - upper, half, span, &sums[turn]};
                run_round(type, k_panel, planes, &stream, round, &previous);
            }
    stream.share = k_panel->bytes;
    stream_share(&stream);
    add_round(type, k_panel, planes, &previous, 2 * STRIPE);
}

#define DEFINE_MATMUL(type, name, ...)                                                                       \
    KERNEL(matmul_##name, const struct k_panel *k_panel) { amx_matmul(type_traits[type], k_panel); }
QUANTISED_TYPES(DEFINE_MATMUL)
DEFINE_MATMUL(TYPE_BF16, bf16)

KERNEL(matmul_dispatch, const struct matmul *job) {

    static k_panel_kernel *const kernels[TYPE_COUNT] = {
        QUANTISED_TYPES(MATMUL_OF) MATMUL_OF(TYPE_BF16, bf16)
    };
    square_configure(stripe_tokens(job->tokens));
    walk_panels(job, kernels[job->type]);
    TILE_RELEASE();
}

void install_amx_matmuls(struct kernels *kernels) {
    for (int type = 0; type < TYPE_COUNT; type++)
        if (is_quantised(type_traits[type]) || type == TYPE_BF16) kernels->matmul[type] = matmul_dispatch;
}

// One tile multiplication a round, with no loads between. Operands are not zeros, on which the unit draws
// less power.
INLINE double multiply_tiles(int rounds, enum word_format format, int element_bytes) {
    _Alignas(CACHE_LINE) uint16_t words[STRIPE][VECTOR_BYTES / 2];
    for (int at = 0; at < STRIPE * VECTOR_BYTES / 2; at++)
        words[at % STRIPE][at / STRIPE] = 0x3c00 | (at * 0x9e37 & 0x81ff); // as bf16, about 0.01
    square_configure(STRIPE);
    TILE_LOAD(UPPER_ITEMS, words, VECTOR_BYTES);
    TILE_LOAD(LOWER_ITEMS, words, VECTOR_BYTES);
    TILE_LOAD(LEFT_WORDS, words, VECTOR_BYTES);
    TILE_LOAD(RIGHT_WORDS, words, VECTOR_BYTES);
    int done = 0;
    for (; done < rounds; done += 4) {
        SQUARE_DOT(format, UPPER_LEFT, UPPER_ITEMS, LEFT_WORDS);
        SQUARE_DOT(format, UPPER_RIGHT, UPPER_ITEMS, RIGHT_WORDS);
        SQUARE_DOT(format, LOWER_LEFT, LOWER_ITEMS, LEFT_WORDS);
        SQUARE_DOT(format, LOWER_RIGHT, LOWER_ITEMS, RIGHT_WORDS);
    }
    TILE_RELEASE();
    return 2.0 * done * STRIPE * LANES * VECTOR_BYTES / element_bytes;
}

double peak_int8_amx(int rounds) { return multiply_tiles(rounds, SIGNED_BYTES, 1); }
double peak_bf16_amx(int rounds) { return multiply_tiles(rounds, BF16_PAIRS, 2); }
