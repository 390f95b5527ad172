// Weights times a token or two, which wait for memory. A Zen 3 core reads one stream at 20 GB/s and several
// at 30, if each is read in order. So a job is cut into a few runs of panels, which take turns at every span.
#pragma once

#include "kernels/vector/float_products.h"
#include "kernels/vector/quantised_products.h"

enum {
    MOST_STREAMS = 4,
    STREAMED_TOKENS = 2,
    PANEL_VECTORS = PANEL_ROWS / LANES,
    SPAN_TURNS = 4, // each prefetches its share of a span
};

// clang-format off
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declared
#define FOR_PANEL(vector) UNROLL for (int vector = 0; vector < PANEL_VECTORS; vector++)
// NOLINTEND(bugprone-macro-parentheses)
// clang-format on

// Measured on Zen 3. Memory idles while wide blocks are begun and ended, for longer with more streams.
INLINE int stream_count(struct type_traits type) { return has_super_blocks(type) ? 2 : MOST_STREAMS; }
INLINE int ahead_bytes(struct type_traits type) { return has_super_blocks(type) ? 1024 : 640; }

typedef f32x panel_floats[PANEL_VECTORS];

// The same chunk of one panel in each stream.
struct streams {
    const uint8_t *weights;
    size_t stride;
    int count, columns, tokens;
    const uint8_t *chunks;
    _Alignas(CACHE_LINE) panel_sums sums[MOST_STREAMS][STREAMED_TOKENS];
};

// A wide block's unpacked scales, and its sums until the block's and the tokens' scales are applied. Both
// hold integers where the type scales_in_integers.
struct wide_block {
    panel_floats scales[MAX_GROUPS], sums[STREAMED_TOKENS];
};

typedef void streams_kernel(struct streams *streams);

INLINE void prefetch_turn(struct type_traits type, const uint8_t *span, int bytes, int turn) {
    int lines = (int)divide_up(bytes, CACHE_LINE);
    UNROLL
    for (int line = lines * turn / SPAN_TURNS; line < lines * (turn + 1) / SPAN_TURNS; line++)
        __builtin_prefetch(span + ahead_bytes(type) + line * CACHE_LINE);
}

INLINE void add_to(panel_sums sums, int vector, f32x values) {
    store_floats(sums + vector * LANES, load_floats(sums + vector * LANES) + values);
}

INLINE void begin_wide_block(int tokens, struct type_traits type, const uint8_t *block,
                             struct wide_block *wide) {
    FOR_PANEL (vector) {
        prefetch_turn(type, block, codes_offset(type), vector);
        UNROLL
        for (int group = 0; group < CHUNK / type.group; group++)
            wide->scales[group][vector] =
                scales_in_integers(type)
                    ? (f32x)unpack_scale_twice(type, block, vector * LANES, group)
                    : to_floats(unpack_subscale(type, block, vector * LANES, group) - type.scale_zero);
        FOR_TOKENS (token, tokens) wide->sums[token][vector] = splat(0);
    }
}

INLINE void end_wide_block(int tokens, struct type_traits type, const uint8_t *block,
                           const struct int8_chunk *chunks, const struct wide_block *wide, panel_sums *sums) {
    FOR_PANEL (vector) {
        int row = vector * LANES;
        u32x minimum_pairs[MAX_GROUPS / 2];
        if (has_minimum(type)) unpack_minimum_pairs(type, block, row, minimum_pairs);
        FOR_TOKENS (token, tokens) {
            f32x sum = wide->sums[token][vector];
            sum = (scales_in_integers(type) ? to_floats((i32x)sum) : sum) * load_f16(block + 2 * row);
            if (has_minimum(type))
                sum -= minimums_dot(type, minimum_pairs, chunks + token) * unpack_minimum(type, block, row);
            add_to(sums[token], vector, sum * chunks[token].scales[0]);
        }
    }
}

INLINE void add_quantised_span(int tokens, struct type_traits type, const uint8_t *weights, int span,
                               const struct int8_chunk *chunks, struct wide_block *wide, panel_sums *sums) {
    int bits = run_bits(type), runs = SPAN / type.group * group_runs(type),
        turn_quads = SPAN_QUADS / SPAN_TURNS;
    int bytes = has_super_blocks(type) ? type.bits * LINE_BYTES : packed_block_bytes(type);
    const uint8_t *start = weights + span * bytes + (has_super_blocks(type) ? codes_offset(type) : 0),
                  *block = has_super_blocks(type) ? weights : start;
    UNROLL
    for (int run = 0; run < runs; run++) {
        int group = span * (SPAN / type.group) + run / group_runs(type);
        i32x dots[STREAMED_TOKENS][PANEL_VECTORS], biases[STREAMED_TOKENS];
        FOR_TOKENS (token, tokens) {
            biases[token] = group_bias(type, chunks + token, group);
            FOR_PANEL (vector) dots[token][vector] = dot_begin(biases[token]);
        }
        UNROLL
        for (int turn = run * SPAN_TURNS / runs; turn < (run + 1) * SPAN_TURNS / runs; turn++) {
            prefetch_turn(type, start, bytes, turn);
            FOR_PANEL (vector) {
                UNROLL
                for (int quad = turn * turn_quads; quad < (turn + 1) * turn_quads; quad++) {
                    u32x levels =
                        unpack_levels(type, block, vector * LANES, has_super_blocks(type) ? span : 0, quad);
                    FOR_TOKENS (token, tokens)
                        dots[token][vector] =
                            in_order(dot_step(bits, dots[token][vector], levels,
                                              splat_word(chunks[token].values + span * SPAN + quad * QUAD)));
                }
            }
        }
        FOR_TOKENS (token, tokens) {
            FOR_PANEL (vector) {
                f32x *sum =
                    has_super_blocks(type) ? &wide->sums[token][vector] : (f32x *)sums[token] + vector;
                f32x scale = has_super_blocks(type)
                                 ? wide->scales[group][vector]
                                 : unpack_scale(type, block, vector * LANES, 0) * chunks[token].scales[span];
                *sum = add_scaled(type, bits, *sum, dots[token][vector], biases[token], scale);
                if (has_minimum(type) && !has_super_blocks(type) && run == 0)
                    *sum -= unpack_minimum(type, block, vector * LANES) * chunks[token].sums[span];
            }
        }
    }
}

INLINE void stream_quantised(int tokens, struct type_traits type, struct streams *streams) {
    const struct int8_chunk *chunks = (const struct int8_chunk *)streams->chunks;
    const uint8_t *weights = streams->weights;
    size_t stride = streams->stride;
    int count = streams->count, spans = streams->columns / SPAN;
    struct wide_block wide[MOST_STREAMS];
    for (int stream = 0; has_super_blocks(type) && stream < count; stream++)
        begin_wide_block(tokens, type, weights + stream * stride, &wide[stream]);
    for (int span = 0; span < spans; span++)
        for (int stream = 0; stream < count; stream++)
            add_quantised_span(tokens, type, weights + stream * stride, span, chunks, &wide[stream],
                               streams->sums[stream]);
    for (int stream = 0; has_super_blocks(type) && stream < count; stream++)
        end_wide_block(tokens, type, weights + stream * stride, chunks, &wide[stream], streams->sums[stream]);
}

// Floats take turns at every four lines.
INLINE void stream_floats(int tokens, enum tensor_type type, struct streams *streams) {
    int column_bytes = PANEL_ROWS * type_traits[type].block_bytes, columns = 4 * LINE_BYTES / column_bytes;
    const float(*chunks)[CHUNK] = (const float(*)[CHUNK])streams->chunks;
    for (int first = 0; first < streams->columns; first += columns)
        for (int stream = 0; stream < streams->count; stream++) {
            const uint8_t *weights = streams->weights + stream * streams->stride + first * column_bytes;
            panel_floats sums[STREAMED_TOKENS] = {0};
            UNROLL
            for (int column = 0; column < columns; column++) {
                prefetch_bytes(weights + ahead_bytes(type_traits[type]) + column * column_bytes,
                               column_bytes);
                FOR_PANEL (vector) {
                    f32x some = load_column(type, weights + column / 2 * 2 * column_bytes, column % 2,
                                            vector * LANES);
                    FOR_TOKENS (token, tokens) sums[token][vector] += some * chunks[token][first + column];
                }
            }
            FOR_TOKENS (token, tokens) {
                FOR_PANEL (vector) add_to(streams->sums[stream][token], vector, sums[token][vector]);
            }
        }
}

static void prefetch_starts(const uint8_t *panels, size_t stride, int count, int bytes) {
    for (int at = 0; at < bytes; at += CACHE_LINE)
        for (int stream = 0; stream < count; stream++) __builtin_prefetch(panels + stream * stride + at);
}

// The next job is taken to have this one's shape, as the experts of a layer do.
static void walk_streams(const struct matmul *job, streams_kernel *kernel) {
    struct type_traits type = type_traits[job->type];
    int panels = (int)divide_up(job->rows, PANEL_ROWS), steps = (int)divide_up(panels, stream_count(type));
    int span_bytes = (int)panel_bytes(type, CHUNK) / CHUNK_SPANS, most = (int)divide_up(panels, steps);
    struct streams streams = {job->panels, steps * panel_bytes(type, job->columns), .tokens = job->tokens};
    for (int step = 0; step < steps; step++) {
        streams.count = (int)divide_up(panels - step, steps);
        streams.chunks = job->activations.chunks;
        for (int first = 0; first < job->columns;
             first += CHUNK, streams.chunks += job->activations.chunk_stride) {
            if (job->next_panels && step == steps - 1 && first + CHUNK >= job->columns)
                prefetch_starts(job->next_panels, streams.stride, most, ahead_bytes(type));
            streams.columns = (int)round_up(MIN(CHUNK, job->columns - first), SPAN);
            kernel(&streams);
            streams.weights += streams.columns / SPAN * span_bytes;
        }
        for (int stream = 0; stream < streams.count; stream++)
            deliver_panel(job, (step + stream * steps) * PANEL_ROWS, streams.sums[stream]);
    }
}

#define DEFINE_STREAMS(id, function, type)                                                                   \
    static void streams_##id(struct streams *streams) {                                                      \
        streams->tokens == 1 ? function(1, type, streams) : function(2, type, streams);                      \
    }
#define DEFINE_QUANTISED_STREAMS(id, ...) DEFINE_STREAMS(id, stream_quantised, type_traits[id])
#define DEFINE_FLOAT_STREAMS(id, ...) DEFINE_STREAMS(id, stream_floats, id)
QUANTISED_TYPES(DEFINE_QUANTISED_STREAMS)
FLOAT_TYPES(DEFINE_FLOAT_STREAMS)

static void multiply_by_count(const struct matmul *job) {
#define NAME_STREAMS(type, ...) [type] = streams_##type,
    static streams_kernel *const kernels[TYPE_COUNT] = {
        FLOAT_TYPES(NAME_STREAMS) QUANTISED_TYPES(NAME_STREAMS)
    };
    if (job->tokens <= STREAMED_TOKENS)
        walk_streams(job, kernels[job->type]);
    else
        (is_quantised(type_traits[job->type]) ? multiply_quantised : multiply_floats)(job);
}

static void install_streams(struct kernels *kernels) {
    for (int type = 0; type < TYPE_COUNT; type++) kernels->matmul[type] = multiply_by_count;
}
