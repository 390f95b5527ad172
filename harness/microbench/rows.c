// The kernels that work on one token's row at a time. Those that work in place settle or keep their length,
// so that no number of calls makes a value infinite or subnormal.
#include "engine/model/model.h"
#include "harness/microbench/internal.h"

struct row_state {
    int count;              // of values in a row
    size_t stored_bytes;    // of a row in the KV cache
    float *out;             // [tokens][count]
    float *cosines, *sines; // [count]; the cosines also serve as weights
};

static void lay_out(struct kernel_call *call, struct arena *arena) {
    const struct kernel_case *of = call->of;
    struct row_state *state = call->state;
    state->count = call->result_columns = of->shape->columns;
    state->stored_bytes = kv_vector_bytes(of->type, state->count);
    state->out = take_floats(arena, (size_t)of->tokens * state->count);
    state->cosines = take_floats(arena, state->count);
    state->sines = take_floats(arena, state->count);
    call->result_rows = of->tokens;
    call->tolerance = 1e-4;
    call->data_bytes = of->tokens * (of->operation == &load_kv_operation    ? state->stored_bytes
                                     : of->operation == &activate_operation ? 2 * sizeof(float) * state->count
                                                                            : sizeof(float) * state->count);
}

static size_t result_bytes(const struct kernel_call *call) {
    return sizeof(float) * call->result_rows * call->result_columns;
}

static void fill_normal(float *values, size_t bytes, uint64_t seed) {
    for (size_t index = 0; index < bytes / sizeof(float); index++) values[index] = random_normal(seed, index);
}

static void fill(const struct kernel_call *call, uint8_t *data) {
    const struct row_state *state = call->state;
    fill_normal((float *)data, call->data_bytes, 1);
    fill_normal(state->out, result_bytes(call), 2);
    bool is_adjacent = call->of->type == ROPE_ADJACENT;
    for (int pair = 0, half = state->count / 2; pair < half; pair++) {
        int left = is_adjacent ? 2 * pair : pair, right = left + (is_adjacent ? 1 : half);
        state->cosines[left] = state->cosines[right] = cosf((float)pair + 1);
        state->sines[right] = sinf((float)pair + 1);
        state->sines[left] = -state->sines[right];
    }
}

static void fill_stored(const struct kernel_call *call, uint8_t *data) {
    const struct row_state *state = call->state;
    for (int token = 0; token < call->of->tokens; token++) {
        fill_normal(state->out, sizeof(float) * state->count, token);
        call->kernels->store_kv(call->of->type, state->out, state->count, data + token * state->stored_bytes);
    }
}

typedef void row_kernel(const struct kernel_call *call, const struct row_state *state, void *row, int token);

static float *out_row(const struct row_state *state, int token) { return state->out + token * state->count; }

static void normalise(const struct kernel_call *call, const struct row_state *state, void *row, int token) {
    call->kernels->rms_norm(out_row(state, token), row, state->cosines, state->count, 1e-6F);
}

static void rotate(const struct kernel_call *call, const struct row_state *state, void *row, int token) {
    (void)token;
    call->kernels->rope(call->of->type, row, state->cosines, state->sines, state->count);
}

static void activate(const struct kernel_call *call, const struct row_state *state, void *row, int token) {
    call->kernels->glu(call->of->type, out_row(state, token), row, (float *)row + state->count, state->count);
}

static void blend(const struct kernel_call *call, const struct row_state *state, void *row, int token) {
    call->kernels->axpby(out_row(state, token), 0.5F, row, 0.75F, state->count);
}

static void exponentiate(const struct kernel_call *call, const struct row_state *state, void *row,
                         int token) {
    (void)token;
    call->kernels->exp2(row, -0.75F, 0.25F, state->count);
}

static void store_kv(const struct kernel_call *call, const struct row_state *state, void *row, int token) {
    call->kernels->store_kv(call->of->type, row, state->count,
                            (uint8_t *)state->out + token * state->stored_bytes);
}

static void load_kv(const struct kernel_call *call, const struct row_state *state, void *row, int token) {
    call->kernels->load_kv(call->of->type, row, state->count, out_row(state, token));
}

INLINE void run_rows(const struct kernel_call *call, uint8_t *data, row_kernel *kernel) {
    size_t row_bytes = call->data_bytes / call->of->tokens;
    for (int token = 0; token < call->of->tokens; token++)
        kernel(call, call->state, data + token * row_bytes, token);
}

static void read_out(const struct kernel_call *call, const uint8_t *data, float *results) {
    (void)data;
    memcpy(results, ((const struct row_state *)call->state)->out, result_bytes(call));
}

static void read_in_place(const struct kernel_call *call, const uint8_t *data, float *results) {
    memcpy(results, data, result_bytes(call));
}

static void read_cache(const struct kernel_call *call, const uint8_t *data, float *results) {
    (void)data;
    const struct row_state *state = call->state;
    for (int token = 0; token < call->of->tokens; token++)
        call->kernels->load_kv(call->of->type, (const uint8_t *)state->out + token * state->stored_bytes,
                               state->count, results + token * state->count);
}

#define ROW_OPERATION(kernel, fill_data, read_results)                                                       \
    static void run_##kernel(const struct kernel_call *call, uint8_t *data, const uint8_t *next_data) {      \
        (void)next_data;                                                                                     \
        run_rows(call, data, kernel);                                                                        \
    }                                                                                                        \
    const struct kernel_operation kernel##_operation = {                                                     \
        #kernel, sizeof(struct row_state), lay_out, fill_data, run_##kernel, read_results}

ROW_OPERATION(normalise, fill, read_out);
ROW_OPERATION(rotate, fill, read_in_place);
ROW_OPERATION(activate, fill, read_out);
ROW_OPERATION(blend, fill, read_out);
ROW_OPERATION(exponentiate, fill, read_in_place);
ROW_OPERATION(store_kv, fill, read_cache);
ROW_OPERATION(load_kv, fill_stored, read_out);
