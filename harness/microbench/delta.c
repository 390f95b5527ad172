// The gated delta rule over the states of a few value heads. Every head is given the same tokens.
#include "engine/model/model.h"
#include "harness/microbench/internal.h"

// A token's row is its query, key, value, log decays and beta.
enum { QUERY, KEY, VALUE, LOG_DECAYS, BETA, PARTS };

struct delta_state {
    float *inputs;  // [tokens][PARTS][size]
    float *outputs; // [tokens][heads][size]
};

static void lay_out(struct kernel_call *call, struct arena *arena) {
    struct delta_state *state = call->state;
    int heads = call->of->shape->rows, size = call->of->shape->columns, tokens = call->of->tokens;
    state->inputs = take_floats(arena, (size_t)tokens * PARTS * size);
    state->outputs = take_floats(arena, (size_t)tokens * heads * size);
    call->data_bytes = sizeof(float) * heads * delta_state_floats(size);
    call->work.operations[ARITHMETIC_FP32] = 6.0 * tokens * heads * size * size;
    call->result_rows = tokens;
    call->result_columns = heads * size;
    call->tolerance = 1e-4;
}

static void fill(const struct kernel_call *call, uint8_t *data) {
    const struct delta_state *state = call->state;
    fill_exact((float *)data, call->data_bytes / sizeof(float), 1);
    for (int at = 0, size = call->of->shape->columns; at < call->of->tokens * PARTS * size; at++) {
        int part = at / size % PARTS;
        // A decay this slow leaves no part of the state subnormal, however long the case is timed.
        state->inputs[at] = part == LOG_DECAYS ? -1e-7F : part == BETA ? 0.5F : random_normal(2, at);
    }
}

static void run(const struct kernel_call *call, uint8_t *data, const uint8_t *next_data) {
    (void)next_data;
    const struct delta_state *state = call->state;
    int size = call->of->shape->columns;
    size_t stride = (size_t)PARTS * size;
    for (int head = 0; head < call->of->shape->rows; head++)
        call->kernels->delta_rule(
            &(struct delta_rule){.size = size,
                                 .tokens = call->of->tokens,
                                 .state = (float *)data + head * delta_state_floats(size),
                                 .queries = state->inputs + QUERY * size,
                                 .keys = state->inputs + KEY * size,
                                 .values = state->inputs + VALUE * size,
                                 .log_decays = state->inputs + LOG_DECAYS * size,
                                 .betas = state->inputs + BETA * size,
                                 .decays_by_channel = call->of->type,
                                 .outputs = state->outputs + head * size,
                                 .stride = stride,
                                 .decay_stride = stride,
                                 .beta_stride = stride,
                                 .output_stride = call->result_columns});
}

static void read_outputs(const struct kernel_call *call, const uint8_t *data, float *results) {
    (void)data;
    memcpy(results, ((const struct delta_state *)call->state)->outputs,
           sizeof(float) * call->result_rows * call->result_columns);
}

const struct kernel_operation delta_rule_operation = {
    "delta_rule", sizeof(struct delta_state), lay_out, fill, run, read_outputs};
