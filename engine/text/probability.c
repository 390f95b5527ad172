#include "engine/text/text.h"

#include "common/memory.h"
#include <math.h>
#include <stdlib.h>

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

// ---- Perplexity

struct scoring {
    const float *logits; // [rows][vocabulary]
    const int32_t *next_tokens;
    double *losses;
    int rows, vocabulary;
};

static void score_rows(struct worker *worker, void *argument) {
    const struct scoring *scoring = argument;
    for (int row; team_next_task(worker, scoring->rows, &row);)
        scoring->losses[row] = -log_probability(scoring->logits + (size_t)row * scoring->vocabulary,
                                                scoring->vocabulary, scoring->next_tokens[row]);
}

void perplexity_add(struct perplexity *sums, struct context *context, struct team *team,
                    struct perplexity_chunk chunk) {
    int half = chunk.length / 2, end = chunk.length - 1; // the last token is only predicted
    double *losses = allocate(chunk.batch, sizeof *losses);
    context_truncate(context, 0, 0);
    context_prefill(context, team, (struct segment){0, half, chunk.tokens});
    for (int at = half; at < end; at += chunk.batch) {
        struct segment segment = {0, MIN(chunk.batch, end - at), chunk.tokens + at};
        const float *logits = context_forward(context, team, &segment, 1, OUTPUTS_ALL);
        team_run(team, score_rows,
                 &(struct scoring){logits, segment.tokens + 1, losses, segment.count, chunk.vocabulary});
        for (int row = 0; row < segment.count; row++) {
            sums->loss += losses[row];
            sums->squared_loss += losses[row] * losses[row];
        }
        sums->tokens += segment.count;
    }
    free(losses);
}

double perplexity_value(const struct perplexity *sums) { return exp(sums->loss / (double)sums->tokens); }

double perplexity_standard_error(const struct perplexity *sums) {
    double count = (double)sums->tokens, mean = sums->loss / count;
    double variance = fmax(0, sums->squared_loss / count - mean * mean);
    return exp(mean) * sqrt(variance / (count - 1));
}
