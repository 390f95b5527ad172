#include "engine/forward/pass.h"

#include <math.h>

#include "common/memory.h"

// llama.cpp uses these for every architecture here, whatever the file says.
enum { YARN_FAST_TURNS = 32, YARN_SLOW_TURNS = 1 };

// The pair that makes `turns` whole turns over the unscaled context.
static double pair_turning(const struct hparams *hparams, double turns) {
    return hparams->rope_size * log(hparams->unscaled_context / (turns * 2 * M_PI)) /
           (2 * log((double)hparams->rope_base));
}

// YaRN leaves fast pairs alone, slows the slow ones by the whole factor, and blends those between.
static double unscaled_share(const struct hparams *hparams, int pair) {
    if (!hparams->yarn) return 0;
    double fast = fmax(0, floor(pair_turning(hparams, YARN_FAST_TURNS)));
    double slow = fmin(hparams->rope_size - 1, ceil(pair_turning(hparams, YARN_SLOW_TURNS)));
    return 1 - fmin(1, fmax(0, (pair - fast) / fmax(0.001, slow - fast)));
}

double *rope_frequencies(const struct weights *weights, int positions) {
    const struct hparams *hparams = &weights->model->hparams;
    const float *divisors = weights->vectors[0][ROLE_LONG_ROPE_DIVISORS];
    if (!divisors || positions <= hparams->unscaled_context)
        divisors = weights->vectors[0][ROLE_ROPE_DIVISORS];
    double *frequencies = allocate(hparams->rope_size / 2, sizeof *frequencies);
    for (int pair = 0; pair < hparams->rope_size / 2; pair++) {
        double plain =
            pow(hparams->rope_base, -2.0 * pair / hparams->rope_size) / (divisors ? divisors[pair] : 1);
        double share = unscaled_share(hparams, pair);
        frequencies[pair] = plain * (share + (1 - share) / hparams->rope_factor);
    }
    return frequencies;
}

void rope_rotation(const struct hparams *hparams, const double *frequencies, int position, float *rotation) {
    int pairs = hparams->rope_size / 2;
    bool adjacent = hparams->architecture->rope_pairs == ROPE_ADJACENT;
    float *cosines = rotation, *sines = rotation + hparams->rope_size;
    for (int pair = 0; pair < pairs; pair++) {
        int left = adjacent ? 2 * pair : pair, right = adjacent ? left + 1 : left + pairs;
        double turns = position * frequencies[pair] / (2 * M_PI);
        float angle = (float)((turns - floor(turns)) * 2 * M_PI);
        cosines[left] = cosines[right] = hparams->rope_gain * cosf(angle);
        sines[right] = hparams->rope_gain * sinf(angle);
        sines[left] = -sines[right];
    }
}
