// `run`, end to end on a tiny model.
#include <glob.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "engine/model/model.h"
#include "results/record/record.h"
#include "tests/support/support.h"

#define QUICK "-p", "16", "-n", "4", "-r", "2", "--counters", "off"

static const json_t *cell_at(const json_t *record, size_t index) {
    return json_array_get(field_at(record, "cells"), index);
}
static size_t cell_count(const json_t *record) { return json_array_size(field_at(record, "cells")); }

// The number of files that match, and the last of them.
static size_t find_files(const char *folder, const char *pattern, const char **last) {
    glob_t found = {0};
    glob(kept_text("%s/%s", folder, pattern), 0, NULL, &found);
    size_t count = found.gl_pathc;
    if (count && last) *last = kept_text("%s", found.gl_pathv[count - 1]);
    globfree(&found);
    return count;
}

static void a_sweep_gives_a_record_that_describes_itself(void **state) {
    (void)state;
    struct outcome outcome = MOEBENCH("run", "-m", tiny_model_file(), "-t", "1,4000", "-d", "0,1k", "-ctk",
                                      "q8_0", QUICK, "--layers", "3", "--json");
    assert_null(strstr(outcome.out, scratch_path("")));
    assert_contains(outcome.err, " left");
    json_t *record = outcome_json(outcome);
    assert_true(field_is_true(record, "complete") && field_is_true(record, "model.fits_in_memory"));
    assert_near(field_number(record, "model.layers"), 4, 0);
    assert_near(field_number(record, "model.layers_run"), 3, 0);
    assert_contains(field_text(record, "model.name"), "layers");
    assert_int_equal(cell_count(record), 8);
    const json_t *shallow = cell_at(record, 1), *skipped = cell_at(record, 2), *deep = cell_at(record, 5);
    assert_string_equal(field_text(deep, "phase"), "decode");
    assert_string_equal(field_text(deep, "kv"), "q8_0");
    assert_string_equal(field_text(deep, "tok_s.source"), "measured");
    assert_int_equal(json_array_size(field_at(deep, "tok_s.samples")), 2);
    assert_true(field_number(deep, "tok_s.low") < field_number(deep, "tok_s.median"));
    assert_non_null(field_at(deep, "counters.l3_hit_rate.source"));
    const struct record *typed = record_parse(outcome.out, "run", &(struct error){0});
    assert_int_equal(!*field_text(deep, "bound"), cell_is_disturbed(&typed->sweep.cells.values[5]));
    // 1024 positions of 3 layers, each with 2 heads of keys and values of 64.
    assert_true(field_number(deep, "work.bytes_per_token") - field_number(shallow, "work.bytes_per_token") >=
                1024 * 3 * 256);
    assert_near(field_number(deep, "distinct_experts.per_pass"), 2, 0);
    assert_true(field_number(deep, "distinct_experts.per_sample") > 3);
    assert_string_equal(field_text(skipped, "status"), "skipped");
    assert_contains(field_text(skipped, "reason"), "4000");
    json_decref(record);
}

static void smt_takes_both_siblings(void **state) {
    (void)state;
    setenv("HWLOC_SYNTHETIC", "pack:1 l3:1 core:1 pu:2", 1);
    struct outcome outcome = MOEBENCH("run", "-m", tiny_model(), "-t", "1,2", "--smt", "off,on", "-p", "0",
                                      "-n", "2", "-r", "1", "--json");
    unsetenv("HWLOC_SYNTHETIC");
    json_t *record = outcome_json(outcome);
    const char *expected[] = {"ok", "skipped", "skipped", "ok"};
    for (int index = 0; index < COUNT_OF(expected); index++)
        assert_string_equal(field_text(cell_at(record, index), "status"), expected[index]);
    assert_near(field_number(cell_at(record, 3), "cores"), 1, 0);
    json_decref(record);
}

static void parallel_sequences_and_the_prompt_cache_are_reported(void **state) {
    (void)state;
    json_t *record =
        outcome_json(MOEBENCH("run", "-m", tiny_model(), "-t", "1", "--parallel", "1,4", "--latency",
                              "100000", "--prefix", "256", "--routing", "uniform", QUICK, "--json"));
    assert_int_equal(cell_count(record), 4);
    const json_t *cold = cell_at(record, 0), *batch = cell_at(record, 2), *cached = cell_at(record, 3);
    assert_near(field_number(batch, "token_ms.count"), 8, 0);
    assert_true(field_number(batch, "distinct_experts.per_pass") > 4);
    assert_near(field_number(json_array_get(field_at(record, "capacity"), 0), "largest_parallel"), 4, 0);
    assert_near(field_number(cached, "prompt_cache.bytes"), 256 * 4 * 256 * 2, 0);
    assert_int_equal(json_array_size(field_at(cached, "prompt_cache.cold_seconds.samples")), 2);
    // The 256 cached tokens were not computed again.
    assert_true(field_number(cached, "work.operations_per_token") <
                2 * field_number(cold, "work.operations_per_token"));
    json_decref(record);
}

static void scaling_needs_several_thread_counts(void **state) {
    (void)state;
    json_t *record =
        outcome_json(MOEBENCH("run", "-m", tiny_model(), "-t", "1", "-p", "128,8", "-n", "0", "-r", "2",
                              "--counters", "off", "--out", scratch_path("one"), "--json"));
    assert_int_equal(cell_count(record), 2);
    assert_true(json_is_array(field_at(record, "scaling")));
    assert_int_equal(json_array_size(field_at(record, "scaling")), 0);
    const char *report = file_contents(scratch_path("one/report.html"), NULL);
    assert_true(!strstr(report, "most tried") && !strstr(report, "Cliff"));
    json_decref(record);

    setenv("HWLOC_SYNTHETIC", "pack:1 l3:1 core:2 pu:1", 1);
    struct outcome outcome = MOEBENCH("run", "-m", tiny_model(), "-t", "1,2", "-p", "128,8", "-n", "0", "-r",
                                      "1", "--counters", "off", "--json");
    unsetenv("HWLOC_SYNTHETIC");
    record = outcome_json(outcome);
    assert_int_equal(json_array_size(field_at(record, "scaling")), 2);
    assert_near(field_number(json_array_get(field_at(record, "scaling"), 1), "tokens"), 8, 0);
    json_decref(record);
}

static void two_fills_alternate(void **state) {
    (void)state;
    json_t *record = outcome_json(MOEBENCH("run", "-m", tiny_model(), "-t", "1", "-d", "100", "--fill",
                                           "direct,prefill", QUICK, "--json"));
    const json_t *contender =
        json_array_get(field_at(record, "contenders"), (size_t)field_number(cell_at(record, 3), "contender"));
    assert_string_equal(field_text(contender, "label"), "prefilled");
    assert_int_equal(json_array_size(field_at(cell_at(record, 3), "ratio.samples")), 2);
    assert_near(field_number(cell_at(record, 3), "work.operations_per_token"),
                field_number(cell_at(record, 2), "work.operations_per_token"), 1e-9);
    json_decref(record);
}

// A simulated cache of 16 kB lets the tiny model's experts be folded.
static void folding_is_shown_and_a_cell_that_cannot_fit_is_skipped(void **state) {
    (void)state;
    setenv("HWLOC_SYNTHETIC", "pack:1 l3:1(size=16384) core:1 pu:1", 1);
    json_t *whole = outcome_json(MOEBENCH("run", "-m", tiny_model(), "-t", "1", QUICK, "--json"));
    const char *memory = kept_text("%.0f", field_number(whole, "model.whole_bytes") - 2e6), *path = NULL;
    struct outcome outcome = MOEBENCH("run", "-m", tiny_model(), "-d", "0,1M", QUICK, "--memory", memory,
                                      "--out", scratch_path("folded"));
    unsetenv("HWLOC_SYNTHETIC");
    assert_succeeded(outcome);
    assert_contains(outcome.out, "Folded (experts ");
    assert_contains(file_contents(scratch_path("folded/report.html"), NULL), "Folded (experts ");
    assert_int_equal(find_files(scratch_path("folded"), "*.json", &path), 1);
    json_t *folded = json_load_file(path, 0, NULL);
    assert_true(field_is_true(folded, "model.folded") && !field_is_true(folded, "model.fits_in_memory"));
    assert_near(field_number(cell_at(folded, 1), "work.bytes_per_token"),
                field_number(cell_at(whole, 1), "work.bytes_per_token"), 1e-6);
    assert_contains(field_text(cell_at(folded, 2), "reason"), "even folded");
    json_decref(whole);
    json_decref(folded);
}

static void a_second_run_loses_nothing(void **state) {
    (void)state;
    const char *folder = scratch_path("twice/nested"), *first = NULL;
    assert_contains(MOEBENCH("run", "-m", tiny_model(), "-t", "1", QUICK, "--out", folder).out,
                    kept_text("Report: %s/report.html", folder));
    assert_int_equal(find_files(folder, "*.json", &first), 1);
    const char *before = file_contents(first, NULL),
               *own = scratch_text("twice/nested/report.html", "my page");
    assert_succeeded(MOEBENCH("run", "-m", tiny_model(), "-t", "1", QUICK, "--out", folder));
    assert_int_equal(find_files(folder, "*.json", NULL), 2);
    assert_int_equal(find_files(folder, "run-*.html", NULL), 2);
    assert_string_equal(file_contents(first, NULL), before);
    assert_string_equal(file_contents(own, NULL), "my page");
}

static void a_killed_run_resumes_without_repeating_cells(void **state) {
    (void)state;
    const char *folder = scratch_path("killed"), *path = NULL;
    const char *arguments[] = {"run", "-m",    tiny_model(), "-t",       "1",      "-d", "0-7",
                               QUICK, "--out", folder,       "--resume", "--json", NULL};
    pid_t child = start_moebench(arguments);
    json_t *partial = NULL;
    for (int wait = 0; !partial && wait < 100000; wait++)
        if (usleep(1000) == 0 && find_files(folder, "*.json", &path)) partial = json_load_file(path, 0, NULL);
    kill(child, SIGKILL);
    assert_int_equal(finish_moebench(child).status, 128 + SIGKILL);
    assert_true(cell_count(partial) > 0 && !field_is_true(partial, "complete"));

    json_t *whole = outcome_json(finish_moebench(start_moebench(arguments)));
    assert_int_equal(cell_count(whole), 16);
    assert_true(field_is_true(whole, "complete") && json_equal(cell_at(whole, 0), cell_at(partial, 0)));
    assert_int_equal(find_files(folder, "*.json", NULL), 1);
    json_decref(partial);
    json_decref(whole);
}

// A copy of the tiny file with `size` bytes replaced, at `offset` from the first `mark`, or from the start.
static const char *damaged(const char *mark, size_t offset, const void *bytes, size_t size) {
    size_t length = 0;
    char *file = (char *)file_contents(tiny_model_file(), &length);
    char *at = mark ? memmem(file, length, mark, strlen(mark)) : file;
    assert_non_null(at);
    memcpy(at + offset, bytes, size);
    return scratch_binary("damaged.gguf", file, length);
}

static void logits_that_are_not_numbers_fail_the_cell(void **state) {
    (void)state;
    struct gguf *gguf = gguf_open(tiny_model_file(), &(struct error){0});
    const char *names[] = {"output_norm.weight", "blk.0.attn_norm.weight", "blk.1.ffn_norm.weight"};
    for (int index = 0; index < COUNT_OF(names); index++) {
        const char *path =
            damaged(NULL, gguf_find_tensor(gguf, names[index])->offset, &(float){NAN}, sizeof(float));
        struct outcome outcome = MOEBENCH("run", "-m", path, "-t", "1", QUICK, "--json");
        if (outcome.status != STATUS_FAILED)
            fail_msg("a NaN in %s gave exit status %d", names[index], outcome.status);
        assert_contains(outcome.out, "NaN");
        assert_null(strstr(outcome.out, "\"tok_s\""));
    }
    gguf_close(gguf);
}

static void bad_models_get_one_line(void **state) {
    (void)state;
    size_t length = 0;
    const char *file = file_contents(tiny_model_file(), &length), *tensor = "blk.0.attn_q.weight";
    assert_refused(MOEBENCH("run", "-m", scratch_path("absent.gguf")), STATUS_BAD_INPUT, "absent.gguf");
    assert_refused(
        MOEBENCH("run", "-m", scratch_text("text.gguf", "This is some text, long enough for a header.")),
        STATUS_BAD_INPUT, "GGUF");
    assert_refused(MOEBENCH("run", "-m", scratch_binary("header.gguf", file, 200)), STATUS_BAD_INPUT,
                   "truncated");
    assert_refused(MOEBENCH("run", "-m", scratch_binary("half.gguf", file, length / 2)), STATUS_BAD_INPUT,
                   "truncated");
    assert_refused(MOEBENCH("run", "-m", damaged("qwen3moe", 0, "martian1", 8)), STATUS_BAD_INPUT,
                   "martian1");
    // After a tensor's name come its number of dimensions, the two dimensions, and its type.
    assert_refused(MOEBENCH("run", "-m", damaged(tensor, strlen(tensor) + 4 + 16, &(uint32_t){999}, 4)),
                   STATUS_BAD_INPUT, "999");
    assert_refused(MOEBENCH("run", "-m", "kimi-k2.5:q9_z"), STATUS_BAD_INPUT, "q9_z");
    assert_refused(MOEBENCH("run", "-m", "kimi-k2.5:q4_k_s", "--memory", "100M"), STATUS_UNABLE,
                   "GB of memory even folded");
}

static void bad_options_get_one_line(void **state) {
    (void)state;
    const char *const cases[][3] = {
        {"--frobnicate", "1", "frobnicate"},
        {"-t", "0", "--threads"},
        {"-d", "deep", "deep"},
        {"--kv", "q3", "q3"},
        {"--isa", "mmx", "mmx"},
        {"--routing", "odd", "odd"},
        {"--counters", "abacus", "abacus"},
        {"-p0", "-n0", "nothing"},
        {"--ctk=f16", "--ctv=q8_0", "differ"},
        {"stray", "-r1", "stray"},
        {"--engine-flags", "-fa", "--engine"},
        {"--json", "-r", "requires"},
        {"--engine", scratch_path("absent"), "absent"},
        {"--out", tiny_model_file(), "tiny.gguf"},
    };
    for (int index = 0; index < COUNT_OF(cases); index++)
        assert_refused(MOEBENCH("run", "-m", tiny_model(), cases[index][0], cases[index][1]),
                       STATUS_BAD_INPUT, cases[index][2]);
    assert_refused(MOEBENCH("run", "-m", tiny_model(), "-o", "json"), STATUS_BAD_INPUT, "use --json");
    assert_refused(MOEBENCH("run"), STATUS_BAD_INPUT, "--model");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sweep_gives_a_record_that_describes_itself),
        cmocka_unit_test(smt_takes_both_siblings),
        cmocka_unit_test(parallel_sequences_and_the_prompt_cache_are_reported),
        cmocka_unit_test(scaling_needs_several_thread_counts),
        cmocka_unit_test(two_fills_alternate),
        cmocka_unit_test(folding_is_shown_and_a_cell_that_cannot_fit_is_skipped),
        cmocka_unit_test(a_second_run_loses_nothing),
        cmocka_unit_test(a_killed_run_resumes_without_repeating_cells),
        cmocka_unit_test(logits_that_are_not_numbers_fail_the_cell),
        cmocka_unit_test(bad_models_get_one_line),
        cmocka_unit_test(bad_options_get_one_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
