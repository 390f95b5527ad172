// Linked around kernels_select into a copy of the binary, to plant the fault that $FAULT names.
// The oracle suite has to catch each. The product itself has no fault code.
#include <stdlib.h>
#include <string.h>

#include "kernels/kernels.h"

enum { DROPPED_POSITION = 1024, EXPERTS = 7 };

static struct kernels sound, faulty;

// Only an expert's last matrix has weights for its tokens. For one thread.
static void drop_one_expert_in_seven(const struct matmul *job) {
    static const float zeros[MAX_MATMUL_TOKENS];
    static int calls;
    struct matmul changed = *job;
    if (job->destination.token_weights && calls++ % EXPERTS == 0) changed.destination.token_weights = zeros;
    sound.matmul[job->type](&changed);
}

static void lose_last_row_of_partial_panel(const struct matmul *job) {
    struct matmul changed = *job;
    changed.rows -= job->rows % PANEL_ROWS != 0;
    sound.matmul[job->type](&changed);
}

static void lose_last_token_of_odd_expert_tile(const struct matmul *job) {
    struct matmul changed = *job;
    changed.tokens -= job->destination.token_weights && job->tokens > 1 && job->tokens % 2 == 1;
    sound.matmul[job->type](&changed);
}

static void drop_kv_block(struct attention *attention, const uint8_t *rows, int position, int count) {
    for (int at = 0; at < count; at += ATTENTION_STEP)
        if (position + at != DROPPED_POSITION)
            sound.attention_update(attention, rows + (size_t)at * attention->row_bytes, position + at,
                                   MIN(ATTENTION_STEP, count - at));
}

static void forget_delta_state(const struct delta_rule *job) {
    memset(job->state, 0, delta_state_floats(job->size) * sizeof(float));
    sound.delta_rule(job);
}

static void forget_past_inputs(const struct convolution *job) {
    memset(job->past, 0, job->channels * sizeof(float)); // only the oldest
    sound.convolve(job);
}

static int choose_the_first(const float *scores, int count, int wanted, int32_t *chosen) {
    return sound.top_k(scores, MIN(count, wanted), wanted, chosen);
}

static int miss_the_older_half(const float *scores, int count, int wanted, int32_t *chosen) {
    int skipped = MIN(count / 2, MAX(0, count - wanted)),
        found = sound.top_k(scores + skipped, count - skipped, wanted, chosen);
    for (int index = 0; index < found; index++) chosen[index] += skipped;
    return found;
}

static void decay_channels_alike(const struct delta_rule *job) {
    struct delta_rule changed = *job;
    changed.decays_by_channel = false;
    sound.delta_rule(&changed);
}

const struct kernels *__real_kernels_select(const char *isa, struct error *error);
const struct kernels *__wrap_kernels_select(const char *isa, struct error *error);

const struct kernels *__wrap_kernels_select(const char *isa, struct error *error) {
    const struct kernels *selected = __real_kernels_select(isa, error);
    const char *fault = getenv("FAULT");
    if (!selected || !fault) return selected;
    faulty = sound = *selected;
    for (int type = 0; type < TYPE_COUNT; type++) {
        if (strcmp(fault, "expert") == 0) faulty.matmul[type] = drop_one_expert_in_seven;
        if (strcmp(fault, "row-edge") == 0) faulty.matmul[type] = lose_last_row_of_partial_panel;
        if (strcmp(fault, "token-edge") == 0) faulty.matmul[type] = lose_last_token_of_odd_expert_tile;
    }
    if (strcmp(fault, "kv-block") == 0) faulty.attention_update = drop_kv_block;
    if (strcmp(fault, "delta-state") == 0) faulty.delta_rule = forget_delta_state;
    if (strcmp(fault, "convolution-state") == 0) faulty.convolve = forget_past_inputs;
    if (strcmp(fault, "first-blocks") == 0) faulty.top_k = choose_the_first;
    if (strcmp(fault, "older-half") == 0) faulty.top_k = miss_the_older_half;
    if (strcmp(fault, "one-decay") == 0) faulty.delta_rule = decay_channels_alike;
    return &faulty;
}
