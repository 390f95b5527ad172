// `inspect` and `synth`, end to end.
#include "tests/support/support.h"

static void kimi_has_the_published_cache(void **state) {
    (void)state;
    struct outcome outcome = MOEBENCH("inspect", "-m", "kimi-k2.5:q4_k_s", "-d", "16k");
    assert_contains(outcome.out, "1098 MiB");
    assert_contains(outcome.out, "further 976 MiB");
    json_t *record =
        outcome_json(MOEBENCH("inspect", "-m", "kimi-k2.5:q4_k_s", "-d", "16k", "--memory", "1T", "--json"));
    assert_near(field_number(record, "kv_bytes"), 1098 << 20, 0);
    assert_near(field_number(record, "parameters"), 1026408232448, 0);
    assert_true(field_is_true(record, "fits_in_memory"));
    json_decref(record);
}

static void a_model_that_does_not_fit_says_so(void **state) {
    (void)state;
    assert_contains(MOEBENCH("inspect", "-m", "kimi-k2.5:q4_k_s", "--memory", "100G").out, "folded (experts");
    assert_contains(MOEBENCH("inspect", "-m", "kimi-k2.5:q4_k_s", "--memory", "100M").out, "even folded");
}

static void a_written_model_is_the_described_one(void **state) {
    (void)state;
    static const char *const sizes[] = {"parameters", "weight_bytes",    "bytes_by_type",
                                        "kv_bytes",   "bytes_per_token", "operators"};
    json_t *described = outcome_json(MOEBENCH("inspect", "-m", tiny_model(), "-d", "100", "--json"));
    json_t *written = outcome_json(MOEBENCH("inspect", "-m", tiny_model_file(), "-d", "100", "--json"));
    assert_true(field_number(written, "bytes_per_token") > 0);
    for (int index = 0; index < COUNT_OF(sizes); index++)
        assert_true(json_equal(field_at(described, sizes[index]), field_at(written, sizes[index])));
    json_decref(described);
    json_decref(written);
}

static void synth_replaces_a_file_only_when_told(void **state) {
    (void)state;
    const char *path = scratch_text("precious.gguf", "weights");
    assert_refused(MOEBENCH("synth", "-m", tiny_model(), "--out", path), STATUS_BAD_INPUT, "--force");
    assert_string_equal(file_contents(path, NULL), "weights");
    assert_succeeded(MOEBENCH("synth", "-m", tiny_model(), "--out", path, "--force"));
    assert_memory_equal(file_contents(path, NULL), "GGUF", 4);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(kimi_has_the_published_cache),
        cmocka_unit_test(a_model_that_does_not_fit_says_so),
        cmocka_unit_test(a_written_model_is_the_described_one),
        cmocka_unit_test(synth_replaces_a_file_only_when_told),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
