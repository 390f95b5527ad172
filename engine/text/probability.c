#include "engine/text/text.h"

#include <math.h>

static int32_t most_likely(const float *logits, int count) {
    int32_t best = 0;
    for (int32_t token = 0; token < count; token++) {
        if (!isfinite(logits[token])) return -1;
        if (logits[token] > logits[best]) best = token;
    }
    return best;
}

// Relative to the most likely token's, so that none overflows.
static double weight(float logit, float highest, double temperature) {
    return expf((float)((logit - highest) / temperature));
}

static double total_weight(const float *logits, int count, float highest, double temperature) {
    double total = 0;
    for (int token = 0; token < count; token++) total += weight(logits[token], highest, temperature);
    return total;
}

int32_t sample_token(const float *logits, int count, double temperature, double fraction) {
    int32_t best = most_likely(logits, count);
    if (best < 0 || temperature == 0) return best;
    double left = fraction * total_weight(logits, count, logits[best], temperature);
    for (int32_t token = 0; token < count; token++) {
        left -= weight(logits[token], logits[best], temperature);
        if (left < 0) return token;
    }
    return best;
}

double log_probability(const float *logits, int count, int32_t token) {
    int32_t best = most_likely(logits, count);
    return best < 0 ? NAN : logits[token] - logits[best] - log(total_weight(logits, count, logits[best], 1));
}
