// The last tokens' queries attend over the cache of one KV head, or score its positions as an indexer.
#include "engine/model/model.h"
#include "harness/microbench/internal.h"

enum { STREAMED_POSITIONS = 2048, MOST_KEY_SIZE = 576 };

// Of each operand bf16 keeps 8 bits, and int16 at least 11.
static const double tolerances[ARITHMETIC_COUNT] = {
    [ARITHMETIC_BF16] = 2e-2, [ARITHMETIC_INT16] = 2e-3, [ARITHMETIC_FP32] = 1e-4};

struct attention_state {
    struct attention attention;
    int positions;
    float *all_queries, *all_outputs;
    const float *queries[MAX_ATTENTION_ROWS];
    float *outputs[MAX_ATTENTION_ROWS];
    struct indexer indexer;
};

static void lay_out(struct kernel_call *call, struct arena *arena) {
    const struct kernel_case *of = call->of;
    struct attention_state *state = call->state;
    struct attention *attention = &state->attention;
    int key_size = of->shape->columns, value_size = of->shape->value_size,
        rows = of->shape->rows * of->tokens;
    attention_describe_cache(attention, of->type, key_size, value_size, value_size < key_size);
    attention->rows = rows;
    attention->queries = take_floats(arena, (size_t)MAX_ATTENTION_ROWS * key_size);
    attention->outputs = take_floats(arena, (size_t)MAX_ATTENTION_ROWS * value_size);
    attention->keys = take_floats(arena, (size_t)ATTENTION_BLOCK * key_size);
    attention->values = take_floats(arena, (size_t)ATTENTION_BLOCK * key_size);
    state->all_queries = take_floats(arena, (size_t)rows * key_size);
    state->all_outputs = take_floats(arena, (size_t)rows * value_size);
    state->positions = of->streams ? STREAMED_POSITIONS
                                   : HOT_BYTES / attention->row_bytes / ATTENTION_BLOCK * ATTENTION_BLOCK;

    call->data_bytes = (size_t)state->positions * attention->row_bytes;
    call->result_rows = rows;
    call->result_columns = value_size;
    struct attention_arithmetic arithmetic = call->kernels->attention_arithmetic(of->type, rows);
    call->tolerance = tolerances[arithmetic.values];
    double pairs = rows * (state->positions - (of->tokens - 1) / 2.0);
    call->work.operations[arithmetic.values] = 2 * pairs * value_size;
    call->work.operations[arithmetic.scores] += 2 * pairs * key_size;
}

static void store_random(const struct kernel_call *call, uint64_t seed, int size, uint8_t *stored) {
    float values[MOST_KEY_SIZE];
    for (int index = 0; index < size; index++) values[index] = random_normal(seed, index);
    call->kernels->store_kv(call->of->type, values, size, stored);
}

static void fill(const struct kernel_call *call, uint8_t *data) {
    struct attention_state *state = call->state;
    struct attention *attention = &state->attention;
    for (int position = 0; position < state->positions; position++, data += attention->row_bytes) {
        store_random(call, 2 * position, attention->key_size, data);
        if (attention->value_offset)
            store_random(call, 2 * position + 1, attention->value_size, data + attention->value_offset);
    }
    fill_exact(state->all_queries, (size_t)attention->rows * attention->key_size, UINT32_MAX);
    for (int row = 0; row < attention->rows; row++) {
        state->queries[row] = state->all_queries + row * attention->key_size;
        state->outputs[row] = state->all_outputs + row * attention->value_size;
        attention->positions[row] = state->positions - call->of->tokens + row / call->of->shape->rows;
    }
}

static void run(const struct kernel_call *call, uint8_t *data, const uint8_t *next_data) {
    (void)next_data;
    struct attention_state *state = call->state;
    struct attention *attention = &state->attention;
    call->kernels->attention_begin(attention, state->queries,
                                   (float)M_LOG2E / sqrtf((float)attention->key_size));
    call->kernels->attention_update(attention, data, 0, state->positions);
    call->kernels->attention_finish(attention, state->outputs);
}

static void read_outputs(const struct kernel_call *call, const uint8_t *data, float *results) {
    (void)data;
    memcpy(results, ((const struct attention_state *)call->state)->all_outputs,
           sizeof(float) * call->result_rows * call->result_columns);
}

const struct kernel_operation attention_operation = {
    "attention", sizeof(struct attention_state), lay_out, fill, run, read_outputs};

static void lay_out_indexer(struct kernel_call *call, struct arena *arena) {
    lay_out(call, arena);
    struct attention_state *state = call->state;
    int heads = call->of->shape->rows, tokens = call->of->tokens;
    state->all_outputs = take_floats(arena, (size_t)tokens * state->positions);
    state->indexer = (struct indexer){.heads = heads,
                                      .tokens = tokens,
                                      .queries = state->all_queries,
                                      .weights = state->all_queries, // any numbers serve
                                      .scores = state->all_outputs,
                                      .query_stride = (size_t)heads * state->attention.key_size,
                                      .weight_stride = heads,
                                      .score_stride = state->positions};
    call->result_rows = tokens;
    call->result_columns = state->positions;
}

static void run_indexer(const struct kernel_call *call, uint8_t *data, const uint8_t *next_data) {
    (void)next_data;
    struct attention_state *state = call->state;
    indexer_begin(call->kernels, &state->attention, &state->indexer);
    call->kernels->indexer_scores(&state->attention, &state->indexer, data, 0, state->positions);
}

const struct kernel_operation indexer_operation = {
    "indexer", sizeof(struct attention_state), lay_out_indexer, fill, run_indexer, read_outputs};
