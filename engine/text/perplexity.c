#include "engine/text/text.h"

#include <math.h>
#include <stdlib.h>

#include "common/memory.h"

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
