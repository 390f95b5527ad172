// `multiply` streams a matrix past quantised tokens. `prepare` quantises the tokens, and is checked by a
// matmul.
#include <stdlib.h>

#include "engine/model/model.h"
#include "harness/microbench/internal.h"

// A matrix repeats these, so that the slow reference checks every row by computing a few.
enum { DISTINCT_PANELS = 3 };

struct matmul_state {
    struct matmul job;
    float *inputs;   // [tokens][columns]
    uint8_t *panels; // of `prepare` alone
    int32_t token_rows[MAX_MATMUL_TOKENS];
    float token_weights[MAX_MATMUL_TOKENS];
};

static size_t matrix_bytes(const struct matmul *job) {
    return job->rows / PANEL_ROWS * panel_bytes(type_traits[job->type], job->columns);
}

static void lay_out_matmul(struct kernel_call *call, struct arena *arena, int rows) {
    const struct kernel_case *of = call->of;
    struct matmul *job = &((struct matmul_state *)call->state)->job;
    *job = (struct matmul){of->type, .rows = rows, .columns = of->shape->columns, .tokens = of->tokens};
    job->activations.chunk_stride = of->tokens * chunk_bytes(type_traits[of->type]);
    job->activations.chunks =
        arena_take(arena, divide_up(job->columns, CHUNK) * job->activations.chunk_stride);
    job->destination =
        (struct destination){take_floats(arena, (size_t)of->tokens * rows), .stride = rows, .scale = 1};
    call->result_rows = of->tokens;
    call->result_columns = rows;
    call->tolerance = 1e-4;
}

static void fill_matrix(const struct matmul *job, uint8_t *panels) {
    struct gguf_tensor stored = {.name = "kernel",
                                 .type_id = type_traits[job->type].gguf_id,
                                 .dimensions = {job->columns, job->rows, 1, 1}};
    struct synthetic_tensor tensor =
        synthetic_open(&(struct hparams){.architecture = &(struct architecture){0}}, &stored);
    uint8_t *rows = allocate(PANEL_ROWS, stored_bytes(job->type, job->columns));
    size_t bytes = panel_bytes(type_traits[job->type], job->columns);
    for (int panel = 0; panel < job->rows / PANEL_ROWS; panel++, panels += bytes) {
        if (panel >= DISTINCT_PANELS) {
            memcpy(panels, panels - DISTINCT_PANELS * bytes, bytes);
            continue;
        }
        synthetic_rows(&tensor, (uint64_t)panel * PANEL_ROWS, PANEL_ROWS, rows);
        pack_panel(job->type, rows, PANEL_ROWS, job->columns, panels);
    }
    free(rows);
    synthetic_close(&tensor);
}

static void prepare_tokens(const struct kernel_call *call, const float *inputs) {
    const struct matmul *job = &((struct matmul_state *)call->state)->job;
    struct activations activations = job->activations;
    for (int token = 0; token < job->tokens;
         token++, activations.chunks += chunk_bytes(type_traits[job->type]))
        call->kernels->quantise[job->type](job->type, inputs + token * job->columns, job->columns,
                                           activations);
}

static void multiply_by(const struct kernel_call *call, const uint8_t *panels, const uint8_t *next_panels) {
    struct matmul *job = &((struct matmul_state *)call->state)->job;
    job->panels = panels;
    job->next_panels = next_panels;
    call->kernels->matmul[job->type](job);
}

static void lay_out_multiply(struct kernel_call *call, struct arena *arena) {
    const struct kernel_case *of = call->of;
    struct matmul_state *state = call->state;
    int panels = of->shape->rows / PANEL_ROWS, columns = of->shape->columns;
    if (!of->streams) panels = MAX(1, (int)(HOT_BYTES / panel_bytes(type_traits[of->type], columns)));
    if (call->is_reference) panels = MIN(panels, DISTINCT_PANELS);
    lay_out_matmul(call, arena, panels * PANEL_ROWS);
    state->inputs = take_floats(arena, (size_t)of->tokens * columns);
    call->data_bytes = matrix_bytes(&state->job);
    call->work.operations[type_arithmetic(of->type, call->kernels->bf16_arithmetic)] =
        2.0 * state->job.rows * columns * of->tokens;
}

static void fill_multiply(const struct kernel_call *call, uint8_t *data) {
    struct matmul_state *state = call->state;
    struct matmul *job = &state->job;
    fill_matrix(job, data);
    fill_exact(state->inputs, (size_t)job->tokens * job->columns, 1);
    prepare_tokens(call, state->inputs);
    for (int at = 0; at < job->tokens * job->rows; at++) job->destination.values[at] = 0.25F;
    if (!call->of->shape->scatters) return;
    for (int token = 0; token < job->tokens; token++) {
        state->token_rows[token] = job->tokens - 1 - token;
        state->token_weights[token] = 0.5F + (float)token / MAX_MATMUL_TOKENS;
    }
    job->destination.token_rows = state->token_rows;
    job->destination.token_weights = state->token_weights;
    job->destination.accumulates = true;
}

static void run_multiply(const struct kernel_call *call, uint8_t *data, const uint8_t *next_data) {
    multiply_by(call, data, next_data);
}

static void read_matmul(const struct kernel_call *call, const uint8_t *data, float *results) {
    (void)data;
    const struct matmul *job = &((struct matmul_state *)call->state)->job;
    memcpy(results, job->destination.values, sizeof(float) * job->tokens * job->rows);
}

static void lay_out_prepare(struct kernel_call *call, struct arena *arena) {
    struct matmul_state *state = call->state;
    lay_out_matmul(call, arena, PANEL_ROWS);
    state->panels = arena_take(arena, matrix_bytes(&state->job));
    call->data_bytes = sizeof(float) * state->job.tokens * state->job.columns;
}

static void fill_prepare(const struct kernel_call *call, uint8_t *data) {
    const struct matmul_state *state = call->state;
    fill_matrix(&state->job, state->panels);
    fill_exact((float *)data, call->data_bytes / sizeof(float), 1);
}

static void run_prepare(const struct kernel_call *call, uint8_t *data, const uint8_t *next_data) {
    (void)next_data;
    prepare_tokens(call, (const float *)data);
}

static void read_prepared(const struct kernel_call *call, const uint8_t *data, float *results) {
    multiply_by(call, ((const struct matmul_state *)call->state)->panels, NULL);
    read_matmul(call, data, results);
}

const struct kernel_operation multiply_operation = {
    "multiply", sizeof(struct matmul_state), lay_out_multiply, fill_multiply, run_multiply, read_matmul};
const struct kernel_operation prepare_operation = {
    "prepare", sizeof(struct matmul_state), lay_out_prepare, fill_prepare, run_prepare, read_prepared};
