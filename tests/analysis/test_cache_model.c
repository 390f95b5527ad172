#include "analysis/explain/explain.h"
#include "tests/support/support.h"

static const uint64_t MIB = 1 << 20;

static struct cache_layout caches(int count, uint64_t bytes) {
    struct cache_layout layout = {0};
    while (layout.count < count) LIST_ADD(layout, {bytes, 1});
    return layout;
}

static struct cache_hits loop_over(uint64_t bytes) {
    struct cache_model *model = cache_model_create(caches(1, 32 * MIB), (double)bytes);
    for (int pass = 0; pass < 3; pass++) cache_model_read(model, 0, OPERATOR_HEAD, 12345, bytes);
    return cache_model_finish(model).all;
}

static void a_loop_hits_until_it_outgrows_the_cache(void **state) {
    (void)state;
    assert_near(loop_over(31 * MIB).rates[POLICY_LRU], 1, 1e-9);
    assert_near(loop_over(4096).rates[POLICY_SCAN_RESISTANT], 1, 1e-9);
    assert_near(loop_over(33 * MIB).rates[POLICY_LRU], 0, 0);
    assert_near(loop_over(128 * MIB).rates[POLICY_SCAN_RESISTANT], 0.25, 0.002);
}

static struct cache_outcome hot_beside_stream(uint64_t stream_bytes) {
    struct cache_model *model = cache_model_create(caches(1, 32 * MIB), (double)(8 * MIB + stream_bytes));
    for (uint64_t pass = 0; pass < 64; pass++) {
        cache_model_read(model, 0, OPERATOR_ROUTER, 0, 8 * MIB);
        cache_model_read(model, 0, OPERATOR_EXPERTS, 8 * MIB + pass * stream_bytes, stream_bytes);
    }
    return cache_model_finish(model);
}

static void a_stream_flushes_hot_weights_under_lru_alone(void **state) {
    (void)state;
    assert_near(hot_beside_stream(20 * MIB).classes[OPERATOR_ROUTER].rates[POLICY_LRU], 1, 0);
    struct cache_outcome flushed = hot_beside_stream(28 * MIB);
    assert_near(flushed.classes[OPERATOR_ROUTER].rates[POLICY_LRU], 0, 0);
    assert_near(flushed.classes[OPERATOR_ROUTER].rates[POLICY_SCAN_RESISTANT], 1, 0);
    assert_near(flushed.classes[OPERATOR_EXPERTS].rates[POLICY_SCAN_RESISTANT], 24.0 / (64 * 28), 0.001);
}

// Any policy without foresight hits capacity / footprint of uniformly random reads.
static void random_reads_hit_in_proportion(void **state) {
    (void)state;
    struct cache_model *model = cache_model_create(caches(1, 32 * MIB), 64.0 * MIB);
    for (int read = 0; read < 20000; read++)
        cache_model_read(model, 0, OPERATOR_EXPERTS, random_at(3, read) % 128 * MIB, MIB);
    assert_near(cache_model_finish(model).all.rates[POLICY_LRU], 0.25, 0.02);
}

static double hits_on_four_domains(bool keeps_its_rows) {
    struct cache_model *model = cache_model_create(caches(4, 8 * MIB), 24.0 * MIB);
    for (int pass = 0; pass < 4; pass++)
        for (int part = 0; part < 4; part++)
            cache_model_read(model, keeps_its_rows ? part : (part + pass) % 4, OPERATOR_HEAD, 6 * MIB * part,
                             6 * MIB);
    return cache_model_finish(model).all.rates[POLICY_LRU];
}

static void private_caches_add_up_only_under_a_fixed_split(void **state) {
    (void)state;
    assert_near(hits_on_four_domains(true), 1, 1e-9);
    assert_near(hits_on_four_domains(false), 0, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_loop_hits_until_it_outgrows_the_cache),
        cmocka_unit_test(a_stream_flushes_hot_weights_under_lru_alone),
        cmocka_unit_test(random_reads_hit_in_proportion),
        cmocka_unit_test(private_caches_add_up_only_under_a_fixed_split),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
