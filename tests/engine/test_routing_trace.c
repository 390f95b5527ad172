#include "engine/forward/forward.h"
#include "tests/support/support.h"

#include <unistd.h>

static const char *save(struct routing_trace trace) {
    const char *path = scratch_path("saved.trace");
    FILE *stream = fopen(path, "wb");
    assert_non_null(stream);
    routing_trace_write(&trace, stream);
    assert_int_equal(fclose(stream), 0);
    return path;
}

static void assert_not_loaded(const char *path, const char *cause) {
    struct routing_trace trace;
    struct error error;
    assert_false(routing_trace_load(path, &trace, &error));
    assert_int_equal(error.status, STATUS_BAD_INPUT);
    assert_contains(error.message, path);
    assert_contains(error.message, cause);
    assert_null(trace.choices);
}

static void a_trace_reads_back(void **state) {
    (void)state;
    int32_t choices[] = {0, 4, 4, 0, 1, 2, 3, 1, 3, 1, 2, 4};
    struct routing_trace loaded;
    struct error error;
    assert_true(routing_trace_load(save((struct routing_trace){5, 2, 2, 3, choices}), &loaded, &error));
    assert_true(loaded.experts == 5 && loaded.experts_used == 2 && loaded.layers == 2 && loaded.tokens == 3);
    assert_memory_equal(loaded.choices, choices, sizeof choices);
    routing_trace_free(&loaded);
}

static void impossible_choices_are_named(void **state) {
    (void)state;
    assert_not_loaded(save((struct routing_trace){5, 2, 1, 2, (int32_t[]){0, 1, 3, 3}}),
                      "token 1 of routed layer 0 chooses expert 3 twice");
    assert_not_loaded(save((struct routing_trace){5, 2, 2, 1, (int32_t[]){0, 1, 5, 3}}),
                      "token 0 of routed layer 1 chooses expert 5, which does not exist");
    assert_not_loaded(save((struct routing_trace){5, 1, 1, 1, (int32_t[]){-1}}), "expert -1");
    assert_not_loaded(save((struct routing_trace){1, 2, 1, 1, (int32_t[]){0, 1}}), "2 of 1 experts");
}

static void damaged_files_are_named(void **state) {
    (void)state;
    const char *path = save((struct routing_trace){5, 2, 1, 2, (int32_t[]){0, 1, 2, 3}});
    assert_int_equal(truncate(path, 36), 0);
    assert_not_loaded(path, "truncated");
    assert_not_loaded(scratch_text("words.txt", "Some text that is longer than a header"),
                      "not a routing trace");
    assert_not_loaded(scratch_path("absent.trace"), "No such file");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_trace_reads_back),
        cmocka_unit_test(impossible_choices_are_named),
        cmocka_unit_test(damaged_files_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
