#include "tests/kernels/harness.h"

struct attention_case {
    int key_size, value_size;
    bool is_latent; // the value is the start of the key
    int rows, group, depth, window;
};

static const struct attention_case cases[] = {
    {128, 128, false, 1, 1, 0, INT32_MAX},  {96, 96, false, 2, 2, 31, INT32_MAX},
    {64, 64, false, 3, 3, 32, INT32_MAX},   {128, 128, false, 8, 8, 300, INT32_MAX},
    {40, 24, false, 12, 12, 97, INT32_MAX}, {64, 64, false, 15, 3, 200, 70},
    {128, 128, false, 17, 1, 0, INT32_MAX}, {64, 64, false, 250, 5, 150, 37},
    {40, 24, false, 100, 2, 63, INT32_MAX}, {576, 512, true, 64, 64, 130, INT32_MAX},
    {80, 64, true, 6, 6, 45, INT32_MAX},    {80, 64, true, 42, 6, 45, INT32_MAX},
    {64, 64, false, 5, 5, 197, 90},         {128, 128, false, 24, 8, 65, INT32_MAX},
};

// Changes a position's key and value before they are stored.
typedef void cache_change(struct attention_case test, int position, float *key, float *value);

// Of [rows][key size]. Rounding to int8, as a kernel may do against a q8_0 cache, leaves these as they are.
static float query_element(struct attention_case test, int at) {
    int column = at % test.key_size;
    return (column % SPAN == 3 ? 127 : (float)(random_at(3, at) % 255) - 127) / (column < SPAN ? 128 : 64);
}

static void attend(const struct kernels *kernels, struct attention_case test, enum kv_type kv,
                   cache_change *change, float *out) {
    int key_bytes = kv_vector_bytes(kv, test.key_size),
        length = test.depth + (int)divide_up(test.rows, test.group);
    struct attention attention = {
        .rows = test.rows,

        .queries = guarded_stale(sizeof(float) * MAX_ATTENTION_ROWS * kv_padded(test.key_size)),
        .outputs = guarded_stale(sizeof(float) * MAX_ATTENTION_ROWS * kv_padded(test.value_size)),
        .keys = guarded_stale(sizeof(float) * ATTENTION_BLOCK * kv_padded(test.key_size)),
        .values = guarded_stale(sizeof(float) * ATTENTION_BLOCK * kv_padded(test.key_size)),
    };
    attention_describe_cache(&attention, kv, test.key_size, test.value_size, test.is_latent);
    attention.window = test.window;
    int stored = (int)round_up(length, ATTENTION_STEP); // the rows past the length hold values too
    uint8_t *cache = guarded((size_t)stored * attention.row_bytes);
    float *keys = guarded_normal((size_t)stored * test.key_size, 1),
          *values = guarded_normal((size_t)stored * test.value_size, 2);
    for (int position = 0; position < stored; position++) {
        uint8_t *row = cache + position * attention.row_bytes;
        if (change)
            change(test, position, keys + position * test.key_size, values + position * test.value_size);
        reference()->store_kv(kv, keys + position * test.key_size, test.key_size, row);
        if (!test.is_latent)
            reference()->store_kv(kv, values + position * test.value_size, test.value_size, row + key_bytes);
    }

    float *all_queries = guarded(sizeof(float) * test.rows * test.key_size);
    for (int at = 0; at < test.rows * test.key_size; at++) all_queries[at] = query_element(test, at);
    const float *queries[MAX_ATTENTION_ROWS];
    float *outputs[MAX_ATTENTION_ROWS];
    for (int row = 0; row < test.rows; row++) {
        queries[row] = all_queries + row * test.key_size;
        outputs[row] = out + row * test.value_size;
        attention.positions[row] = test.depth + row / test.group;
    }
    kernels->attention_begin(&attention, queries, 2 / sqrtf((float)test.key_size));
    for (int first = 0, step = 3 * ATTENTION_STEP; first < length; first += step)
        kernels->attention_update(&attention, cache + first * attention.row_bytes, first,
                                  MIN(step, length - first));
    kernels->attention_finish(&attention, outputs);
}

// Of every query, key, weight and value bf16 keeps 8 bits and int16 11 or more. The bound is on the worst
// output.
static const double tolerances[ARITHMETIC_COUNT] = {
    [ARITHMETIC_BF16] = 6e-2, [ARITHMETIC_INT16] = 4e-3, [ARITHMETIC_FP32] = 1e-4};

static void compare(const struct kernels *kernels, cache_change *change) {
    for (int index = 0; index < COUNT_OF(cases); index++)
        for (int kv = 0; kv < KV_TYPE_COUNT; kv++, release_guarded()) {
            size_t count = (size_t)cases[index].rows * cases[index].value_size;
            float *actual = guarded(count * sizeof(float)), *expected = guarded(count * sizeof(float));
            attend(kernels, cases[index], kv, change, actual);
            attend(reference(), cases[index], kv, change, expected);
            assert_close(actual, expected, count,
                         tolerances[kernels->attention_arithmetic(kv, cases[index].rows).values],
                         kept_text("case %d, %s", index, kv_type_names[kv]));
        }
}

static void attention_matches_the_reference(void **state) { compare(tested(state), NULL); }

// Which a kernel that scales each vector must survive.
static void zero_some_vectors(struct attention_case test, int position, float *key, float *value) {
    if (position % 5 == 2) memset(key, 0, test.key_size * sizeof *key);
    if (position % 3 == 1 || position / ATTENTION_BLOCK == 1)
        memset(value, 0, test.value_size * sizeof *value);
}

static void vectors_of_zeros_are_attended_to(void **state) { compare(tested(state), zero_some_vectors); }

// Every element has one magnitude and the sign of the first query's, which takes its integer sum to the
// limit.
static void follow_the_first_query(struct attention_case test, int position, float *key, float *value) {
    for (int at = 0; position % 7 == 0 && at < test.key_size; at++)
        key[at] = copysignf(0.125F, query_element(test, at));
    for (int at = 0; at < test.value_size; at++) value[at] = at % 2 ? 1 : -1;
}

static void the_largest_sums_do_not_overflow(void **state) { compare(tested(state), follow_the_first_query); }

static void poison_the_first(struct attention_case test, int position, float *key, float *value) {
    if (position == 0) key[test.key_size - 1] = value[1] = NAN;
}

static void nan_in_the_cache_reaches_the_output(void **state) {
    const struct kernels *kernels = tested(state);
    for (int index = 0; index < COUNT_OF(cases); index++)
        for (int kv = 0; kv < KV_TYPE_COUNT; kv++, release_guarded()) {
            float *out = guarded(sizeof(float) * cases[index].rows * cases[index].value_size);
            attend(kernels, cases[index], kv, poison_the_first, out);
            assert_true(isnan(out[1]) || cases[index].window <= cases[index].depth);
        }
}

int main(void) {
    struct CMUnitTest tests[] = {cmocka_unit_test(attention_matches_the_reference),
                                 cmocka_unit_test(vectors_of_zeros_are_attended_to),
                                 cmocka_unit_test(the_largest_sums_do_not_overflow),
                                 cmocka_unit_test(nan_in_the_cache_reaches_the_output)};
    return run_on_each_isa(tests, COUNT_OF(tests), 1);
}
