// How each kernel is given data, called, and has its results read.
#pragma once

#include "harness/microbench/microbench.h"

// The data of a hot case is cut to this, which the L2 of any server holds.
enum { HOT_BYTES = 256 << 10 };

// One thread's arguments.
struct kernel_call {
    const struct kernel_case *of;
    const struct kernels *kernels;
    bool is_reference; // may leave out result columns that repeat the earlier ones
    void *state;

    // Set by `lay_out`.
    size_t data_bytes; // of the weights, the cache or the rows: what a call streams
    struct operator_work work;
    int result_rows, result_columns;
    double tolerance; // of a result row's distance from the reference, over the reference's length
};

struct kernel_operation {
    const char *name;
    size_t state_bytes;
    // Takes its scratch from the arena, which may be one that only adds up.
    void (*lay_out)(struct kernel_call *call, struct arena *arena);
    void (*fill)(const struct kernel_call *call, uint8_t *data);
    void (*run)(const struct kernel_call *call, uint8_t *data, const uint8_t *next_data);
    // After the first run: results [result_rows][result_columns].
    void (*read)(const struct kernel_call *call, const uint8_t *data, float *results);
};

extern const struct kernel_operation multiply_operation, prepare_operation, attention_operation,
    indexer_operation, delta_rule_operation;
extern const struct kernel_operation normalise_operation, rotate_operation, activate_operation,
    blend_operation, exponentiate_operation, store_kv_operation, load_kv_operation;

// Multiples of 1/64 with the largest in every span, so that rounding to int8 or bf16 changes none.
static inline void fill_exact(float *values, size_t count, uint64_t seed) {
    for (size_t index = 0; index < count; index++)
        values[index] = (index % SPAN == 5 ? 127 : (float)(random_at(seed, index) % 255) - 127) / 64;
}

static inline float *take_floats(struct arena *arena, size_t count) {
    return arena_take(arena, count * sizeof(float));
}
