// Quantised and bf16 weights times many tokens. Quantised ones take the AVX-512 kernels' operand and form the
// same integer sums, so the two differ only in how floats round.
//
// A round multiplies two stripes of tokens by some of a patch, and stores its sums. The vector units scale
// and add those while the tiles do the next round.
#include "kernels/x86/amx/planes.h"

#include "kernels/vector/panels.h"

typedef f32x square_sums[2 * STRIPE][SIDES];

struct round {
    int first, end; // the tokens that it adds to
    int upper;      // the token that its upper stripe starts at, which is earlier where that would overrun
    int lower;      // tokens from there to the lower stripe, which may overlap it; 0 if there is none
    int half, span; // of quantised weights: the rows, and the first of a narrow type's two spans
    square_sums *sums;
};

// Stripes are of equal size, since a product's time goes by its rows.
INLINE int stripe_tokens(int tokens) { return (int)divide_up(tokens, divide_up(tokens, STRIPE)); }

INLINE int round_steps(struct type_traits type, int columns) {
    return !is_quantised(type) ? columns / SPAN : has_super_blocks(type) ? CHUNK / QUAD / STEP_LINES : 1;
}

INLINE f32x scaled_wide(struct type_traits type, const f32x dots[SIDES], const struct planes *planes,
                        const struct int8_chunk *chunk) {
    f32x sum = planes->scales[0] * to_floats((i32x)dots[0]);
    if (plane_count(type) == 2) sum += planes->scales[1] * to_floats((i32x)dots[1]);
    if (!has_minimum(type)) return sum;
    i32x minimum_dot = {0};
    UNROLL
    for (int pair = 0; pair < CHUNK / type.group / 2; pair++)
        minimum_dot =
            dot_int16(minimum_dot, planes->minimum_pairs[pair], splat_word(chunk->integer_sums + 2 * pair));
    return sum - planes->minimums[0] * to_floats(minimum_dot);
}

INLINE void add_token(struct type_traits type, const struct round *round,
                      const struct planes *restrict planes, const struct int8_chunk *chunk,
                      const f32x dots[SIDES], f32x *restrict totals) {
    if (!is_quantised(type)) {
        FOR_BAND (side) totals[side] += dots[side];
    } else if (has_super_blocks(type)) {
        totals[round->half] += scaled_wide(type, dots, planes, chunk) * chunk->scales[0];
    } else {
        f32x total = totals[round->half];
        FOR_BAND (side) {
            int span = round->span + side;
            total += planes->scales[span] * chunk->scales[span] * to_floats((i32x)dots[side]);
            if (has_minimum(type)) total -= planes->minimums[span] * chunk->sums[span];
        }
        totals[round->half] = total;
    }
}

// Adds the round's next `count` tokens to the panel's sums.
INLINE void add_round(struct type_traits type, const struct patch *patch, const struct planes *planes,
                      struct round *round, int count) {
    const struct int8_chunk *chunks = (const struct int8_chunk *)patch->chunks;
    panel_sums *totals = patch->sums;
    for (int end = MIN(round->end, round->first + count); round->first < end; round->first++)
        add_token(type, round, &planes[round->half], &chunks[round->first],
                  (*round->sums)[round->first - round->upper], (f32x *)totals[round->first]);
}

// The weights ahead are prefetched a share at each span expanded and each step, so that memory streams
// evenly.
struct stream {
    const uint8_t *next, *end;
    int share;
};

INLINE void stream_share(struct stream *stream) {
    for (const uint8_t *end = MIN(stream->end, stream->next + stream->share); stream->next < end;
         stream->next += CACHE_LINE)
        __builtin_prefetch(stream->next, 0, 2); // to L2, since the lines, the sums and the operand fill L1
}

INLINE void expand_half(struct type_traits type, const struct patch *patch, int row, struct stream *stream,
                        struct planes *to) {
    i32x subscales[MAX_GROUPS];
    int spans = has_super_blocks(type) ? CHUNK_SPANS : patch->columns / SPAN;
    if (has_super_blocks(type)) expand_wide_scales(type, patch->weights, row, subscales, to);
    for (int span = 0; span < spans; span++) {
        stream_share(stream);
        if (has_super_blocks(type))
            expand_wide_span(type, patch->weights, row, span, subscales, to);
        else
            expand_narrow_span(type, patch->weights + span * packed_block_bytes(type), row, span, to);
    }
    if (spans % SIDES) to->scales[spans] = to->minimums[spans] = splat(0); // the last step's missing span
}

INLINE void run_round(struct type_traits type, const struct patch *patch, const struct planes *planes,
                      struct stream *stream, struct round round, struct round *previous) {
    int steps = round_steps(type, patch->columns), lower = round.lower;
    const uint8_t *items = patch->chunks + round.upper * chunk_bytes(type) + round.span * SPAN;
    const uint8_t *lines = is_quantised(type)
                               ? (const uint8_t *)planes[round.half].lines[round.span * SPAN_LINES]
                               : patch->weights;
    square_clear();
    for (int step = 0; step < steps; step++, items += VECTOR_BYTES, lines += STEP_LINES * LINE_STRIDE) {
        square_step(plane_format(type, 0), plane_format(type, 1), items, chunk_bytes(type), lower, lines);
        stream_share(stream);
        add_round(type, patch, planes, previous, (int)divide_up(2 * STRIPE, steps));
    }
    square_store(plane_count(type), *round.sums, lower);
    *previous = round;
}

INLINE void tile_patch(struct type_traits type, const struct patch *patch) {
    struct planes planes[HALVES];
    square_sums sums[2];
    int stripe = stripe_tokens(patch->tokens), halves = is_quantised(type) ? HALVES : 1;
    int spans = is_quantised(type) && !has_super_blocks(type) ? patch->columns / SPAN : 1;
    int shares =
        halves * CHUNK_SPANS / 2 * ((int)divide_up(patch->tokens, 2 * STRIPE) + 2 * is_quantised(type));
    struct stream stream = {patch->ahead, patch->ahead + patch->bytes, (int)divide_up(patch->bytes, shares)};
    for (int half = 0; is_quantised(type) && half < HALVES; half++)
        expand_half(type, patch, half * LANES, &stream, &planes[half]);

    struct round previous = {0};
    for (int first = 0, turn = 0; first < patch->tokens; first += 2 * stripe)
        for (int span = 0; span < spans; span += SIDES)
            for (int half = 0; half < halves; half++, turn ^= 1) {
                int end = MIN(patch->tokens, first + 2 * stripe), upper = MIN(first, end - stripe);
                struct round round = {first, end, upper, end - stripe - upper, half, span, &sums[turn]};
                run_round(type, patch, planes, &stream, round, &previous);
            }
    stream.share = patch->bytes;
    stream_share(&stream);
    add_round(type, patch, planes, &previous, 2 * STRIPE);
}

#define DEFINE_PATCH(type, ...)                                                                              \
    static void tiles_##type(const struct patch *patch) { tile_patch(type_traits[type], patch); }
QUANTISED_TYPES(DEFINE_PATCH)
DEFINE_PATCH(TYPE_BF16)

static void multiply_on_tiles(const struct matmul *job) {
#define NAME_PATCH(type, ...) [type] = tiles_##type,
    static patch_kernel *const patches[TYPE_COUNT] = { QUANTISED_TYPES(NAME_PATCH) NAME_PATCH(TYPE_BF16) };
    square_configure(stripe_tokens(job->tokens));
    walk_panels(job, patches[job->type]);
    TILE_RELEASE();
}

void install_amx_products(struct kernels *kernels) {
    for (int type = 0; type < TYPE_COUNT; type++)
        if (is_quantised(type_traits[type]) || type == TYPE_BF16) kernels->matmul[type] = multiply_on_tiles;
}
