// External engines, played by shell scripts that log their arguments and answer as llama-bench does.
#include <sys/stat.h>
#include <unistd.h>

#include "harness/engines/internal.h"
#include "tests/support/support.h"

static const char *const LLAMA_HELP = "--n-prompt -d, --n-depth -fa, -mmp, -C, --cpu-mask";
static const char *const IK_HELP = "--n-prompt -gp -fa, -mmp, -rtr, --run-time-repack";

// `answer` is shell text; the model is its "$2".
static const char *fake_bench(const char *help, const char *answer) {
    const char *log = scratch_text("calls", "");
    const char *path =
        scratch_text("llama-bench", kept_text("#!/bin/sh\n[ \"$1\" = --help ] && echo ' %s ' && exit\n"
                                              "echo \"$(head -c 4 \"$2\") on $(nproc): $*\" >> '%s'\n%s\n",
                                              help, log, answer));
    assert_int_equal(chmod(path, 0700), 0);
    return path;
}

static const char *const STEADY = "echo '[{\"avg_ts\": 30, \"samples_ts\": [10, 50]}]'";
static const char *calls(void) { return file_contents(scratch_path("calls"), NULL); }
static const json_t *cell_at(const json_t *record, size_t index) {
    return json_array_get(field_at(record, "cells"), index);
}

static void an_external_engine_runs_the_same_cells_on_the_same_cpus(void **state) {
    (void)state;
    json_t *record =
        outcome_json(MOEBENCH("run", "-m", tiny_model(), "-t", "1", "-d", "64", "-p", "8", "-n", "4", "-r",
                              "2", "--kv", "q8_0", "--engine", fake_bench(LLAMA_HELP, STEADY),
                              "--engine-flags", "-fa 0 --poll 7", "--engine", "moebench", "--json"));
    assert_contains(calls(), "GGUF on 1: ");
    assert_contains(calls(), "-ctk q8_0 -ctv q8_0 -p 8 -n 0 -d 64 ");
    assert_contains(calls(), "-p 0 -n 4 -d 64 ");
    assert_contains(calls(), "-mmp 0 -fa 0 --poll 7\n");
    assert_null(strstr(calls(), "-fa 1"));
    assert_string_equal(field_text(cell_at(record, 0), "engine"), "llama.cpp");
    assert_near(field_number(cell_at(record, 0), "tok_s.median"), 50, 1e-6);
    assert_near(field_number(cell_at(record, 1), "ratio.median"),
                field_number(cell_at(record, 1), "tok_s.median") / 50, 1e-6);
    json_decref(record);
}

static void ik_gets_its_own_flags(void **state) {
    (void)state;
    json_t *record =
        outcome_json(MOEBENCH("run", "-m", tiny_model_file(), "-t", "1", "-d", "512", "-n", "4", "-r", "1",
                              "--parallel", "1,2", "--engine", fake_bench(IK_HELP, STEADY), "--json"));
    assert_contains(calls(), "-p 0 -n 0 -gp 512,4 -r 1 -o json -fa 1 -mmp 0 -rtr 1\n");
    assert_contains(field_text(cell_at(record, 0), "reason"), "llama-sweep-bench");
    assert_contains(field_text(cell_at(record, 2), "reason"), "same token");
    json_decref(record);
}

// Row n of the sweep prefills at 100 + n and decodes at 10 + n tok/s.
static void one_deep_sweep_serves_three_samples_of_both_phases(void **state) {
    (void)state;
    const char *bench =
        fake_bench(IK_HELP, "echo '| PP | TG | N_KV | S_PP t/s | S_TG t/s |'\n"
                            "for n in $(seq 0 17); do\n"
                            "echo \"| 16 | 4 | $((16 * n)) | $((100 + n)) | $((10 + n)) |\"; done");
    assert_int_equal(link(bench, scratch_path("llama-sweep-bench")), 0);
    json_t *record =
        outcome_json(MOEBENCH("run", "-m", tiny_model_file(), "-t", "1", "-d", "256", "-ub", "16", "-p", "16",
                              "-n", "4", "-r", "3", "--engine", bench, "--json"));
    unlink(scratch_path("llama-sweep-bench"));
    assert_string_equal(strchr(calls(), '\n'), "\n");
    assert_contains(calls(), " -n 4\n");
    static const int rows[] = {16, 15, 17};
    for (int cell = 0; cell < 2; cell++)
        for (int sample = 0; sample < COUNT_OF(rows); sample++)
            assert_near(
                json_number_value(json_array_get(field_at(cell_at(record, cell), "tok_s.samples"), sample)),
                (cell ? 10 : 100) + rows[sample], 1e-6);
    json_decref(record);
}

// The script takes a second for each 100 MB of its file, so the whole model's time is known.
static void a_model_that_is_too_large_is_extrapolated(void **state) {
    (void)state;
    const char *bench = fake_bench(
        LLAMA_HELP,
        "echo \"{\\\"avg_ts\\\": 1, \\\"samples_ts\\\": [$((100000000000000 / $(wc -c < \"$2\")))e-6]}\"");
    json_t *whole = outcome_json(MOEBENCH("inspect", "-m", tiny_model(), "--json"));
    json_t *record = outcome_json(MOEBENCH("run", "-m", tiny_model(), "-t", "1", "-p", "0", "-n", "1", "-r",
                                           "1", "--memory", "391M", "--engine", bench, "--json"));
    assert_int_equal(json_array_size(field_at(record, "model.extrapolated_from_layers")), 2);
    assert_string_equal(field_text(cell_at(record, 0), "tok_s.source"), "modelled");
    assert_near(field_number(cell_at(record, 0), "tok_s.median"), 1e8 / field_number(whole, "weight_bytes"),
                0.02);
    json_decref(whole);
    json_decref(record);
}

static void a_broken_engine_fails_the_cell_with_its_words(void **state) {
    (void)state;
    const char *bench = fake_bench(LLAMA_HELP, "echo 'failed to load model' >&2; exit 1");
    struct outcome outcome = MOEBENCH("run", "-m", tiny_model(), "-t", "1", "--engine", bench);
    assert_int_equal(outcome.status, STATUS_FAILED);
    assert_contains(outcome.out, "failed to load model");
    assert_refused(MOEBENCH("run", "-m", tiny_model(), "--engine", bench, "--engine-flags", "-t 9"),
                   STATUS_BAD_INPUT, "-t cannot");
    assert_refused(MOEBENCH("run", "-m", tiny_model(), "--engine", fake_bench("other", "")), STATUS_BAD_INPUT,
                   "not the llama-bench");
}

static void a_build_without_the_cpus_instructions_is_found_out(void **state) {
    (void)state;
    enum { REPEATS = 20 };
    static const uint8_t vpmaddubsw[] = {0xc4, 0xe2, 0x75, 0x04, 0xc2};
    uint8_t file[4096] = {0x7f, 'E', 'L', 'F'};
    for (int index = 1; index <= REPEATS; index++) memcpy(file + 64 * index, vpmaddubsw, sizeof vpmaddubsw);
    const char *path = scratch_binary("avx2-build", file, sizeof file);
    bool lacks_some = false;
    assert_null(missing_instructions_warning(path, "sse avx2\navx512_vnni", &lacks_some));
    const char *warning = missing_instructions_warning(path, "sse avx2 avx512_vnni amx_int8", &lacks_some);
    assert_true(lacks_some);
    assert_contains(warning, "(AVX-512 VNNI, AMX)");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_external_engine_runs_the_same_cells_on_the_same_cpus),
        cmocka_unit_test(ik_gets_its_own_flags),
        cmocka_unit_test(one_deep_sweep_serves_three_samples_of_both_phases),
        cmocka_unit_test(a_model_that_is_too_large_is_extrapolated),
        cmocka_unit_test(a_broken_engine_fails_the_cell_with_its_words),
        cmocka_unit_test(a_build_without_the_cpus_instructions_is_found_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
