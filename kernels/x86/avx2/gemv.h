// GEMV for one or two tokens, which waits for memory. A Zen 3 core reads one sequential stream at 20 GB/s and
// several at 30. So the panels are dealt into a few streams, which take turns at every span.
#pragma once

#include "kernels/x86/avx2/vector.h"

#include "kernels/vector/float_matmul.h"
#include "kernels/vector/quantised_matmul.h"

enum {
    MOST_STREAMS = 4,
    PANEL_VECTORS = PANEL_ROWS / LANES,
    SPAN_TURNS = 4, // the parts in which a span is multiplied, each with its share of the prefetches
};

// Measured on Zen 3. No weights are read while super-blocks' scales are unpacked and applied, and more
// streams make that pause longer.
INLINE int stream_count(struct type_traits type) { return has_super_blocks(type) ? 2 : MOST_STREAMS; }
INLINE int ahead_bytes(struct type_traits type) { return has_super_blocks(type) ? 1024 : 640; }

typedef f32x panel_floats[PANEL_VECTORS];

// One K-panel of each stream.
struct gemv_streams {
    const uint8_t *weights;
    size_t stride;
    int count, columns, tokens;
    const uint8_t *chunks;
    _Alignas(CACHE_LINE) panel_sums sums[MOST_STREAMS][AVX2_GEMV_TOKENS];
};

// A super-block's unpacked scales, and its sums until the block's and the tokens' scales are applied. Both
// hold integers where the type scales_in_integers.
struct super_block {
    panel_floats scales[MAX_GROUPS], sums[AVX2_GEMV_TOKENS];
};

typedef void gemv_kernel(struct gemv_streams *streams);

INLINE void prefetch_turn(struct type_traits type, const uint8_t *span, int bytes, int turn) {
    int lines = (int)divide_up(bytes, CACHE_LINE);
    UNROLL
    for (int line = lines * turn / SPAN_TURNS; line < lines * (turn + 1) / SPAN_TURNS; line++)
        __builtin_prefetch(span + ahead_bytes(type) + line * CACHE_LINE);
}

INLINE void add_to(panel_sums sums, int vector, f32x values) {
    store_floats(sums + vector * LANES, load_floats(sums + vector * LANES) + values);
}

INLINE void begin_super_block(int tokens, struct type_traits type, const uint8_t *block,
                              struct super_block *super) {
    FOR_PANEL (vector) {
        prefetch_turn(type, block, codes_offset(type), vector);
        UNROLL
        for (int group = 0; group < CHUNK / type.group; group++)
            super->scales[group][vector] =
                scales_in_integers(type)
                    ? (f32x)unpack_scale_twice(type, block, vector * LANES, group)
                    : to_floats(unpack_subscale(type, block, vector * LANES, group) - type.scale_zero);
        FOR_TOKENS (token, tokens) super->sums[token][vector] = splat(0);
    }
}

INLINE void end_super_block(int tokens, struct type_traits type, const uint8_t *block,
                            const struct int8_chunk *chunks, const struct super_block *super,
                            panel_sums *sums) {
    FOR_PANEL (vector) {
        int row = vector * LANES;
        u32x minimum_pairs[MAX_GROUPS / 2];
        if (has_minimum(type)) unpack_minimum_pairs(type, block, row, minimum_pairs);
        FOR_TOKENS (token, tokens) {
            f32x sum = super->sums[token][vector];
            sum = (scales_in_integers(type) ? to_floats((i32x)sum) : sum) * load_f16(block + 2 * row);
            if (has_minimum(type))
                sum -= minimums_dot(type, minimum_pairs, chunks + token) * unpack_minimum(type, block, row);
            add_to(sums[token], vector, sum * chunks[token].scales[0]);
        }
    }
}

INLINE void add_quantised_span(int tokens, struct type_traits type, const uint8_t *weights, int span,
                               const struct int8_chunk *chunks, struct super_block *super, panel_sums *sums) {
    int bits = run_bits(type), runs = SPAN / type.group * group_runs(type),
        turn_quads = SPAN_QUADS / SPAN_TURNS;
    int bytes = has_super_blocks(type) ? span_code_bytes(type) : packed_block_bytes(type);
    const uint8_t *start = weights + span * bytes + (has_super_blocks(type) ? codes_offset(type) : 0),
                  *block = has_super_blocks(type) ? weights : start;
    UNROLL
    for (int run = 0; run < runs; run++) {
        int group = span * (SPAN / type.group) + run / group_runs(type);
        i32x dots[AVX2_GEMV_TOKENS][PANEL_VECTORS], biases[AVX2_GEMV_TOKENS];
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
                    u32x quants = unpack_quants(type, weights, vector * LANES, span, quad, 0);
                    FOR_TOKENS (token, tokens)
                        dots[token][vector] =
                            in_order(dot_step(bits, dots[token][vector], quants,
                                              splat_word(chunks[token].values + span * SPAN + quad * QUAD)));
                }
            }
        }
        FOR_TOKENS (token, tokens) {
            FOR_PANEL (vector) {
                f32x *sum =
                    has_super_blocks(type) ? &super->sums[token][vector] : (f32x *)sums[token] + vector;
                f32x scale = has_super_blocks(type)
                                 ? super->scales[group][vector]
                                 : unpack_scale(type, block, vector * LANES, 0) * chunks[token].scales[span];
                *sum = add_scaled(type, bits, *sum, dots[token][vector], biases[token], scale);
                if (has_minimum(type) && !has_super_blocks(type) && run == 0)
                    *sum -= unpack_minimum(type, block, vector * LANES) * chunks[token].sums[span];
            }
        }
    }
}

INLINE void gemv_quantised(int tokens, struct type_traits type, struct gemv_streams *streams) {
    const struct int8_chunk *chunks = (const struct int8_chunk *)streams->chunks;
    const uint8_t *weights = streams->weights;
    size_t stride = streams->stride;
    int count = streams->count, spans = streams->columns / SPAN;
    struct super_block super[MOST_STREAMS];
    for (int stream = 0; has_super_blocks(type) && stream < count; stream++)
        begin_super_block(tokens, type, weights + stream * stride, &super[stream]);
    for (int span = 0; span < spans; span++)
        for (int stream = 0; stream < count; stream++)
            add_quantised_span(tokens, type, weights + stream * stride, span, chunks, &super[stream],
                               streams->sums[stream]);
    for (int stream = 0; has_super_blocks(type) && stream < count; stream++)
        end_super_block(tokens, type, weights + stream * stride, chunks, &super[stream],
                        streams->sums[stream]);
}

// With float weights, the streams take turns at every four lines.
INLINE void gemv_floats(int tokens, enum tensor_type type, struct gemv_streams *streams) {
    int column_bytes = PANEL_ROWS * type_traits[type].block_bytes, columns = 4 * LINE_BYTES / column_bytes;
    const float(*chunks)[CHUNK] = (const float(*)[CHUNK])streams->chunks;
    for (int first = 0; first < streams->columns; first += columns)
        for (int stream = 0; stream < streams->count; stream++) {
            const uint8_t *weights = streams->weights + stream * streams->stride + first * column_bytes;
            panel_floats sums[AVX2_GEMV_TOKENS] = {0};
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

KERNEL(prefetch_starts, const uint8_t *panels, size_t stride, int count, int bytes) {
    for (int at = 0; at < bytes; at += CACHE_LINE)
        for (int stream = 0; stream < count; stream++) __builtin_prefetch(panels + stream * stride + at);
}

// The next job is taken to have this one's shape, as the experts of a layer do.
KERNEL(walk_streams, const struct matmul *job, gemv_kernel *kernel) {
    struct type_traits type = type_traits[job->type];
    int panels = (int)divide_up(job->rows, PANEL_ROWS), steps = (int)divide_up(panels, stream_count(type));
    int span_bytes = (int)panel_bytes(type, CHUNK) / CHUNK_SPANS, most = (int)divide_up(panels, steps);
    struct gemv_streams streams = {job->panels, steps * panel_bytes(type, job->columns),
                                   .tokens = job->tokens};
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
            panel_epilogue(job, (step + stream * steps) * PANEL_ROWS, streams.sums[stream]);
    }
}

_Static_assert(AVX2_GEMV_TOKENS == 2, "each count of tokens is compiled below");
#define DEFINE_GEMV(name, function, type)                                                                    \
    KERNEL(gemv_##name, struct gemv_streams *streams) {                                                      \
        streams->tokens == 1 ? function(1, type, streams) : function(2, type, streams);                      \
    }
#define DEFINE_QUANTISED_GEMV(type, name, ...) DEFINE_GEMV(name, gemv_quantised, type_traits[type])
#define DEFINE_FLOAT_GEMV(type, name, ...) DEFINE_GEMV(name, gemv_floats, type)
PLAIN_TYPES(DEFINE_QUANTISED_GEMV)
FLOAT_TYPES(DEFINE_FLOAT_GEMV)

// The shared kernels keep their branches for one and two tokens, which never run here. Without them gcc 12
// allocates registers worse for three and four: up to 13% more cycles in llvm-mca's model of Zen 3.
KERNEL(gemv_or_gemm, const struct matmul *job) {
    static gemv_kernel *const kernels[TYPE_COUNT] = { FLOAT_TYPES(GEMV_OF) PLAIN_TYPES(GEMV_OF) };
    if (job->tokens <= AVX2_GEMV_TOKENS)
        walk_streams(job, kernels[job->type]);
    else
        (is_quantised(type_traits[job->type]) ? matmul_quantised : matmul_floats)(job);
}
