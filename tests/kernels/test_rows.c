#include "tests/kernels/harness.h"

static const int counts[] = {2, 14, 16, 34, 96, 1002};
enum { FIRST_GLU = 5, STEPS = FIRST_GLU + GLU_SITU + 1 };

// Runs one of the row kernels, in place.
static void run_step(const struct kernels *kernels, int step, float *values, int count) {
    float *first = guarded_normal(count, 2), *second = guarded_normal(count, 3);
    switch (step) {
    case 0: kernels->rms_norm(values, values, first, count, 0.1F); break;
    case 1: kernels->rope(ROPE_ADJACENT, values, first, second, count); break;
    case 2: kernels->rope(ROPE_HALVES, values, first, second, count); break;
    case 3: kernels->axpby(values, 0.5F, first, -3, count); break;
    case 4: kernels->exp2(values, 0.3F, -2, count); break;
    default:
        for (int index = 0; index < count; index++) { // past every limit
            values[index] *= index % 7 == 6 ? 40 : 4;
            first[index] *= index % 5 == 1 ? 20 : 1;
        }
        kernels->glu(step - FIRST_GLU, values, values, first, count);
    }
}

static void row_kernels_match_the_reference(void **state) {
    const struct kernels *kernels = tested(state);
    for (int index = 0; index < COUNT_OF(counts); index++)
        for (int step = 0; step < STEPS; step++, release_guarded()) {
            float *actual = guarded_normal(counts[index], 1), *expected = guarded_normal(counts[index], 1);
            run_step(kernels, step, actual, counts[index]);
            run_step(reference(), step, expected, counts[index]);
            assert_close(actual, expected, counts[index], 2e-5,
                         kept_text("step %d of %d values", step, counts[index]));
        }
}

static void cache_rows_match_the_reference_bit_for_bit(void **state) {
    const struct kernels *kernels = tested(state);
    for (int index = 0; index < COUNT_OF(counts); index++)
        for (int kv = 0; kv < KV_TYPE_COUNT; kv++, release_guarded()) {
            int count = counts[index], bytes = kv_vector_bytes(kv, count);
            float *values = guarded_normal(count, 1);
            values[1] = 3e-6F; // subnormal as an f16
            uint8_t *actual = guarded(bytes), *expected = guarded(bytes);
            kernels->store_kv(kv, values, count, actual);
            reference()->store_kv(kv, values, count, expected);
            assert_memory_equal(actual, expected, bytes);
        }
}

int main(void) {
    struct CMUnitTest tests[] = {
        cmocka_unit_test(row_kernels_match_the_reference),
        cmocka_unit_test(cache_rows_match_the_reference_bit_for_bit),
    };
    return run_on_each_isa(tests, COUNT_OF(tests), 1);
}
