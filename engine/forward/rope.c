// Rotary position embedding: the angle that each pair of a head turns by.
#include <math.h>

#include "common/memory.h"
#include "engine/forward/pass.h"

// llama.cpp uses these for every architecture here, whatever the file says.
enum { YARN_FAST_TURNS = 32, YARN_SLOW_TURNS = 1 };

// The pair that makes `turns` whole turns over the unscaled context.
static double pair_turning(const struct rope *rope, double turns) {
    return rope->size * log(rope->unscaled_context / (turns * 2 * M_PI)) / (2 * log((double)rope->base));
}

// YaRN leaves fast pairs alone, slows the slow ones by the whole factor, and blends those between.
static double unscaled_share(const struct rope *rope, int pair) {
    if (!rope->yarn) return 0;
    double fast = fmax(0, floor(pair_turning(rope, YARN_FAST_TURNS)));
    double slow = fmin(rope->size - 1, ceil(pair_turning(rope, YARN_SLOW_TURNS)));
    return 1 - fmin(1, fmax(0, (pair - fast) / fmax(0.001, slow - fast)));
}

double *rope_frequencies(const struct weights *weights, int positions) {
    const struct hparams *hparams = &weights->model->hparams;
    int most_pairs = hparams->largest_rope_size / 2;
    double *frequencies = allocate((size_t)hparams->rope_count * most_pairs, sizeof *frequencies);
    for (int index = 0; index < hparams->rope_count; index++) {
        const struct rope *rope = &hparams->ropes[index];
        const float *divisors = weights->vectors[0][ROLE_LONG_ROPE_DIVISORS];
        if (!divisors || positions <= rope->unscaled_context)
            divisors = weights->vectors[0][ROLE_ROPE_DIVISORS];
        if (rope->is_local) divisors = NULL;
        for (int pair = 0; pair < rope->size / 2; pair++) {
            double plain = pow(rope->base, -2.0 * pair / rope->size) / (divisors ? divisors[pair] : 1);
            double share = unscaled_share(rope, pair);
            frequencies[index * most_pairs + pair] = plain * (share + (1 - share) / rope->factor);
        }
    }
    return frequencies;
}

static float *rotation_of(const struct pass *pass, const struct rope *rope, int token) {
    return row_at(pass->shared->rotations, (rope - pass->hparams->ropes) * pass->context->size.batch + token);
}

// Writes the cosines, then the sines.
static void compute_rotation(const struct pass *pass, const struct rope *rope, int position, float *cosines) {
    const struct hparams *hparams = pass->hparams;
    const double *frequencies =
        pass->context->frequencies + (rope - hparams->ropes) * (hparams->largest_rope_size / 2);
    bool adjacent = rope->pairs == ROPE_ADJACENT;
    float *sines = cosines + rope->size;
    for (int pair = 0, pairs = rope->size / 2; pair < pairs; pair++) {
        int left = adjacent ? 2 * pair : pair, right = adjacent ? left + 1 : left + pairs;
        double turns = position * frequencies[pair] / (2 * M_PI);
        float angle = (float)((turns - floor(turns)) * 2 * M_PI);
        cosines[left] = cosines[right] = rope->gain * cosf(angle);
        sines[right] = rope->gain * sinf(angle);
        sines[left] = -sines[right];
    }
}

void rope_prepare(const struct pass *pass, int token) {
    const struct hparams *hparams = pass->hparams;
    for (const struct rope *rope = hparams->ropes; rope < hparams->ropes + hparams->rope_count; rope++)
        compute_rotation(pass, rope, pass->shared->tokens[token].position, rotation_of(pass, rope, token));
}

void rope_apply(const struct pass *pass, const struct rope *rope, int token, float *values) {
    const float *cosines = rotation_of(pass, rope, token);
    pass->kernels->rope(rope->pairs, values, cosines, cosines + rope->size, rope->size);
}

void rope_apply_at(const struct pass *pass, const struct rope *rope, int position, float *values) {
    float cosines[2 * MAX_HEAD_SIZE];
    compute_rotation(pass, rope, position, cosines);
    pass->kernels->rope(rope->pairs, values, cosines, cosines + rope->size, rope->size);
}
