// The kernels that work on one row of activations.
#pragma once

#include "kernels/vector/delta.h"
#include "kernels/vector/math.h"
#include "kernels/vector/top_k.h"

KERNEL(rms_norm, float *out, const float *values, const float *weights, int count, float epsilon) {
    f32x squares[2] = {{0}};
    for (int at = 0; at < count; at += 2 * LANES) {
        UNROLL
        for (int half = 0; half < 2; half++) {
            f32x some = load_some(values + at + half * LANES, count - at - half * LANES);
            squares[half] += some * some;
        }
    }
    float scale = 1 / sqrtf(sum_lanes(squares[0] + squares[1]) / (float)count + epsilon);
    for (int at = 0; at < count; at += LANES)
        store_some(out + at, load_some(values + at, count - at) * scale * load_some(weights + at, count - at),
                   count - at);
}

INLINE void store_rotated(float *values, const float *cosines, const float *sines, int at, int count,
                          f32x own, f32x pair) {
    store_some(values + at, own * load_some(cosines + at, count) + pair * load_some(sines + at, count),
               count);
}

KERNEL(rope, enum rope_pairs pairs, float *values, const float *cosines, const float *sines, int count) {
    if (pairs == ROPE_ADJACENT) {
        for (int at = 0; at < count; at += LANES) {
            u64x both = (u64x)load_some(values + at, count - at);
            store_rotated(values, cosines, sines, at, count - at, (f32x)both,
                          (f32x)(both << 32 | both >> 32));
        }
        return;
    }
    for (int at = 0, half = count / 2; at < half; at += LANES) {
        f32x left = load_some(values + at, half - at), right = load_some(values + half + at, half - at);
        store_rotated(values, cosines, sines, at, half - at, left, right);
        store_rotated(values, cosines, sines, half + at, half - at, right, left);
    }
}

INLINE f32x clamp(f32x values, float limit) { return larger(splat(-limit), smaller(splat(limit), values)); }

// cap * tanh(values / cap). Near zero the sigmoid's form cancels, and the series takes over.
INLINE f32x soft_cap(f32x values, float cap) {
    f32x x = values * (1 / cap), square = x * x;
    f32x series = x * (1 + square * (-1 / 3.0F + square * (2 / 15.0F - square * (17 / 315.0F))));
    return cap * choose(square < 0.1F, series, 2 / sigmoid_divisor(2 * x) - 1);
}

INLINE void glu_of_kind(enum glu kind, float *out, const float *gates, const float *ups, int count) {
    for (int at = 0; at < count; at += LANES) {
        f32x gate = load_some(gates + at, count - at), up = load_some(ups + at, count - at), slope = splat(1);
        if (kind == GLU_GEGLU) slope = GELU_LINEAR + GELU_CUBIC * gate * gate;
        if (kind == GLU_CLAMPED_SWIGLU) {
            gate = smaller(splat(CLAMPED_SWIGLU_LIMIT), gate);
            up = clamp(up, CLAMPED_SWIGLU_LIMIT) + 1;
            slope = splat(CLAMPED_SWIGLU_SLOPE);
        }
        if (kind == GLU_LIMITED_SWIGLU) {
            gate = smaller(splat(SWIGLU_LIMIT), gate);
            up = clamp(up, SWIGLU_LIMIT);
        }
        f32x linear = kind == GLU_SIGMOID ? splat(1) : gate;
        if (kind == GLU_SITU) {
            linear = soft_cap(gate, SITU_GATE_CAP);
            up = soft_cap(up, SITU_UP_CAP);
        }
        store_some(out + at, linear / sigmoid_divisor(slope * gate) * up, count - at);
    }
}

// The usual kind gets a loop without the others' tests, which is 4% faster.
KERNEL(glu, enum glu kind, float *out, const float *gates, const float *ups, int count) {
    if (kind == GLU_SWIGLU)
        glu_of_kind(GLU_SWIGLU, out, gates, ups, count);
    else
        glu_of_kind(kind, out, gates, ups, count);
}

KERNEL(axpby, float *out, float keep, const float *values, float factor, int count) {
    for (int at = 0; at < count; at += LANES)
        store_some(out + at,
                   keep * load_some(out + at, count - at) + factor * load_some(values + at, count - at),
                   count - at);
}

KERNEL(exp2_row, float *values, float factor, float offset, int count) {
    for (int at = 0; at < count; at += LANES)
        store_some(values + at,
                   power_of_two(smaller(splat(127), factor * load_some(values + at, count - at) + offset)),
                   count - at);
}

KERNEL(store_kv, enum kv_type kv, const float *values, int count, uint8_t *stored) {
    for (int first = 0; first < count; first += SPAN) {
        f32x span[SPAN / LANES], rounded[SPAN / LANES];
        UNROLL
        for (int at = 0; at < SPAN; at += LANES) {
            span[at / LANES] = load_some(values + first + at, count - first - at);
            if (kv == KV_F16) store_f16(stored + 2 * (first + at), span[at / LANES]);
        }
        if (kv == KV_Q8_0)
            write_u16(stored + kv_padded(count) + first / SPAN * 2,
                      f16_bits(quantise((const float *)span, SPAN, (int8_t *)stored + first, rounded)));
    }
}

KERNEL(load_kv, enum kv_type kv, const uint8_t *stored, int count, float *values) {
    for (int at = 0; at < count; at += LANES)
        store_some(values + at, load_cached(kv, stored, kv_padded(count), at, 0), count - at);
}

static void install_rows(struct kernels *kernels) {
    kernels->rms_norm = rms_norm;
    kernels->rope = rope;
    kernels->glu = glu;
    kernels->axpby = axpby;
    kernels->exp2 = exp2_row;
    kernels->store_kv = store_kv;
    kernels->load_kv = load_kv;
    kernels->convolve = convolve;
    kernels->delta_rule = delta_rule;
    kernels->top_k = top_k;
}
