#include <stdlib.h>

#include "common/work.h"
#include "tests/support/support.h"

#define KIMI "-m", "kimi-k2.5:q4_k_s"

static void kimi_on_the_9175f_hits_no_more_than_the_cache_holds(void **state) {
    (void)state;
    json_t *record =
        outcome_json(MOEBENCH("cache", KIMI, "--cpu", "epyc-9175f", "-t", "13", "-d", "16k", "--json"));
    double cache = field_number(record, "hit_rate.cache_bytes"),
           bytes = field_number(record, "hit_rate.bytes_per_token");
    assert_near(cache, 13 * (33 << 20), 0); // an idle CCD's L3 is of no use to the others
    assert_near(field_number(record, "hit_rate.lru"), 0, 0);
    assert_near(field_number(record, "hit_rate.scan_resistant"), cache / bytes, 0.001);
    assert_near(field_number(record, "hit_rate_unpinned.scan_resistant"), cache / 13 / bytes, 0.0002);
    assert_string_equal(field_text(record, "hit_rate.source"), "modelled");

    json_t *census = outcome_json(MOEBENCH("inspect", KIMI, "-d", "16k", "--json"));
    assert_near(bytes / field_number(census, "bytes_per_token"), 1, 0.01);
    json_decref(census);
    json_decref(record);
}

static double lru_hits(const char *l3, const char *routing) {
    json_t *record = outcome_json(MOEBENCH("cache", "-m", "qwen3-30b-a3b:q4_k_m", "--layers", "4", "--l3", l3,
                                           "-t", "1", "--routing", routing, "--json"));
    double rate = field_number(record, "hit_rate.lru");
    json_decref(record);
    return rate;
}

static void a_model_that_fits_hits_and_skew_helps_one_that_nearly_does(void **state) {
    (void)state;
    assert_near(lru_hits("4G", "uniform"), 1, 1e-6);
    assert_true(lru_hits("700M", "zipf:1.5") > lru_hits("700M", "uniform") + 0.02);
}

// The catalogue model reads 0.3 GB a token, far more than these simulated caches of 2 x 4 MiB hold.
static void a_run_is_explained_from_its_own_reads(void **state) {
    (void)state;
    setenv("HWLOC_SYNTHETIC", "l3:2(size=4194304) core:1 pu:1", 1);
    json_t *record =
        outcome_json(MOEBENCH("run", "-m", "qwen3-30b-a3b:q4_k_m", "--layers", "1", "-t", "2", "-d", "0",
                              "-p", "0", "-n", "2", "-r", "2", "--counters", "off", "--json"));
    unsetenv("HWLOC_SYNTHETIC");
    const json_t *cell = json_array_get(field_at(record, "cells"), 0),
                 *hits = field_at(cell, "counters.l3_hit_rate");
    double bytes = field_number(cell, "work.bytes_per_token");
    assert_string_equal(field_text(hits, "source"), "modelled");
    assert_near(field_number(hits, "low"), 0, 0.001);
    assert_near(field_number(hits, "high"), (8 << 20) / bytes, 0.002);

    const json_t *classes = field_at(hits, "classes"),
                 *traced = json_array_get(classes, json_array_size(classes) - 1);
    const json_t *counted = json_array_get(field_at(cell, "operators"), OPERATOR_HEAD);
    assert_string_equal(field_text(traced, "class"), "head");
    assert_near(field_number(traced, "bytes_share"), field_number(counted, "bytes_per_token") / bytes, 0.005);
    assert_true(*field_text(cell, "bound") && *field_text(cell, "diagnosis"));
    json_decref(record);
}

static void bad_input_is_refused(void **state) {
    (void)state;
    assert_refused(MOEBENCH("cache", KIMI, "--cpu", "altra-max-m128-30"), 2, "give --l3");
    assert_refused(MOEBENCH("cache", KIMI, "--cpu", "epyc-9175f", "-t", "17"), 2, "16 cores");
    assert_refused(MOEBENCH("cache", KIMI, "--cpu", "epyc-9175f", "--routing", "model"), 2,
                   "needs the weights");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(kimi_on_the_9175f_hits_no_more_than_the_cache_holds),
        cmocka_unit_test(a_model_that_fits_hits_and_skew_helps_one_that_nearly_does),
        cmocka_unit_test(a_run_is_explained_from_its_own_reads),
        cmocka_unit_test(bad_input_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
