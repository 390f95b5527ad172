// The best of many scores, by bisection: counting those that reach a threshold takes one comparison a vector,
// where a heap or a histogram takes several instructions for each score.
#pragma once

#include "kernels/vector/math.h"

// Floats in order, numbered from -infinity at -INFINITE_RANK.
enum { INFINITE_RANK = 0x7f800000 };

INLINE float float_of_rank(int64_t rank) {
    return float_from_bits((uint32_t)(rank < 0 ? -rank | 0x80000000 : rank));
}

// NaN reaches every threshold.
INLINE int count_reaching(const float *scores, int count, float threshold) {
    i32x below[2] = {{0}};
    int at = 0, reaching = count;
    for (; at + 2 * LANES <= count; at += 2 * LANES)
        FOR_TOKENS (half, 2) below[half] -= load_floats(scores + at + half * LANES) < threshold;
    for (; at < count; at++) reaching -= scores[at] < threshold;
    FOR_TOKENS (lane, LANES) reaching -= (below[0] + below[1])[lane];
    return reaching;
}

static int top_k(const float *scores, int count, int wanted, int32_t *chosen) {
    wanted = MIN(wanted, count);
    // Enough scores reach `low`, and too few reach `high`, which starts as NaN.
    int64_t low = -INFINITE_RANK, high = INFINITE_RANK + 1;
    int reach_low = count, reach_high = 0;
    while (reach_low > wanted && high - low > 1) {
        int64_t middle = low + (high - low) / 2;
        int reaching = count_reaching(scores, count, float_of_rank(middle));
        if (reaching >= wanted)
            low = middle, reach_low = reaching;
        else
            high = middle, reach_high = reaching;
    }

    // If too many are left, those at the threshold tie, and the last of them go.
    float threshold = float_of_rank(low);
    int ties = reach_low > wanted ? wanted - reach_high : count, found = 0;
    for (int at = 0; found < wanted; at++) {
        bool is_chosen = !(scores[at] < threshold);
        if (reach_low > wanted && is_chosen && (low == INFINITE_RANK || scores[at] == threshold))
            is_chosen = ties-- > 0;
        chosen[found] = at;
        found += is_chosen;
    }
    return wanted;
}
