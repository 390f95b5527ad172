// External engines, played by shell scripts that log their arguments and answer as llama-bench does.
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "harness/engines/internal.h"
#include "tests/support/support.h"

static const char *const LLAMA_HELP = "--n-prompt -d, --n-depth -fa, -mmp, -C, --cpu-mask";
static const char *const IK_HELP = "--n-prompt -gp -fa, -mmp, -rtr, --run-time-repack --dsa";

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

static void engines_share_the_file_of_a_catalogue_model(void **state) {
    (void)state;
    const char *files = scratch_text("files", "");
    const char *bench = fake_bench(LLAMA_HELP, kept_text("stat -Lc %%i \"$2\" >> '%s'; %s", files, STEADY));
    json_decref(outcome_json(MOEBENCH("run", "-m", tiny_model(), "-t", "1", "-p", "0", "-n", "4", "-r", "1",
                                      "--engine", bench, "--engine", bench, "--json")));
    char *rest;
    long first = strtol(file_contents(files, NULL), &rest, 10);
    assert_true(first > 0);
    assert_int_equal(strtol(rest, NULL, 10), first);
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
// Prefill's samples are 100 tok/s above the offsets, and decode's 10.
static void assert_swept_samples(json_t *record, const int offsets[3]) {
    for (int cell = 0; cell < 2; cell++)
        for (int sample = 0; sample < 3; sample++)
            assert_near(
                json_number_value(json_array_get(field_at(cell_at(record, cell), "tok_s.samples"), sample)),
                (cell ? 10 : 100) + offsets[sample], 1e-6);
}

static void one_deep_sweep_serves_three_samples_of_both_phases(void **state) {
    (void)state;
    const char *bench =
        fake_bench(IK_HELP, "echo '| PP | TG | N_KV | S_PP t/s | S_TG t/s |'\n"
                            "for n in $(seq 0 17); do\n"
                            "echo \"| 16 | 4 | $((16 * n)) | $((100 + n)) | $((10 + n)) |\"; done");
    assert_int_equal(link(bench, scratch_path("llama-sweep-bench")), 0);
    json_t *record =
        outcome_json(MOEBENCH("run", "-m", tiny_model_file(), "-t", "1", "-d", "256", "-ub", "16", "-p", "16",
                              "-n", "4", "-r", "3", "--engine", bench, "--tool-flags", "-rtr", "--json"));
    unlink(scratch_path("llama-sweep-bench"));
    assert_string_equal(strchr(calls(), '\n'), "\n");
    assert_contains(calls(), " -fa on --dsa -n 4 -rtr\n");
    assert_swept_samples(record, (int[]){16, 15, 17});
    json_decref(record);
}

static void llama_bench_fills_a_deep_context_once_for_both_phases(void **state) {
    (void)state;
    const char *bench = fake_bench(
        LLAMA_HELP, "echo '[{\"n_prompt\": 16, \"n_gen\": 0, \"avg_ts\": 1, \"samples_ts\": [102, 101, 100]},"
                    "{\"n_prompt\": 0, \"n_gen\": 4, \"avg_ts\": 1, \"samples_ts\": [12, 11, 10]}]'");
    json_t *record =
        outcome_json(MOEBENCH("run", "-m", tiny_model_file(), "-t", "1", "-d", "256", "-ub", "16", "-p", "16",
                              "-n", "4", "-r", "3", "--engine", bench, "--json"));
    assert_string_equal(strchr(calls(), '\n'), "\n");
    assert_contains(calls(), " -p 16 -n 4 -d 256 -r 3 ");
    assert_swept_samples(record, (int[]){0, 1, 2});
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

#define DECODE(bench, ...)                                                                                   \
    MOEBENCH("run", "-m", tiny_model_file(), "-t", "1", "-p", "0", "-n", "6", "-r", "1", "--engine", bench,  \
             __VA_ARGS__)

static const char *bench_with_row(const char *columns) {
    return fake_bench(LLAMA_HELP, kept_text("echo '{\"avg_ts\": 1, %s}'", columns));
}

static void a_row_of_another_test_fails_the_cell(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"\"n_threads\": 48, \"samples_ts\": [20]", "48 threads"},
        {"\"n_prompt\": 9, \"samples_ts\": [20]", "9 prompt tokens"},
        {"\"n_gen\": 5, \"samples_ts\": [20]", "5 new tokens"},
        {"\"n_depth\": 3, \"samples_ts\": [20]", "3 tokens of context"},
        {"\"type_k\": \"q4_0\", \"samples_ts\": [20]", "q4_0"},
        {"\"samples_ts\": [7e8]", "times what these cores can do"},
    };
    for (int index = 0; index < COUNT_OF(cases); index++) {
        struct outcome outcome = DECODE(bench_with_row(cases[index][0]), "--counters", "off");
        assert_int_equal(outcome.status, STATUS_FAILED);
        assert_contains(outcome.err, cases[index][1]);
    }
}

static void a_gpu_or_fewer_experts_is_recorded_and_gets_no_diagnosis(void **state) {
    (void)state;
    static const struct {
        const char *columns, *flags;
        bool uses_gpu;
        int experts_used;
    } cases[] = {
        {"\"backends\": \"BLAS,SYCL\", \"n_gpu_layers\": 30, \"no_op_offload\": 1", "-ngl 30", true, 0},
        {"\"backends\": \"SYCL\", \"n_gpu_layers\": 0, \"no_op_offload\": 1", "", false, 0},
        {"\"backends\": \"CPU\", \"n_gpu_layers\": 30", "-ngl 30 -ser 1,1", false, 1},
    };
    for (int index = 0; index < COUNT_OF(cases); index++) {
        const char *bench = bench_with_row(kept_text("%s, \"samples_ts\": [20]", cases[index].columns));
        json_t *record = outcome_json(DECODE(bench, "--engine-flags", cases[index].flags, "--json"));
        const json_t *contender = json_array_get(field_at(record, "contenders"), 0);
        assert_int_equal(field_is_true(contender, "uses_gpu"), cases[index].uses_gpu);
        assert_int_equal(json_integer_value(field_at(contender, "experts_used")), cases[index].experts_used);
        assert_int_equal(!*field_text(cell_at(record, 0), "diagnosis"),
                         cases[index].uses_gpu || cases[index].experts_used);
        json_decref(record);
    }
}

static void a_cell_that_is_stopped_every_time_is_flagged_and_gets_no_diagnosis(void **state) {
    (void)state;
    json_t *record =
        outcome_json(DECODE(fake_bench(LLAMA_HELP, kept_text("kill -CONT $PPID; %s", STEADY)), "--json"));
    const json_t *cell = cell_at(record, 0);
    assert_string_equal(json_string_value(json_array_get(field_at(cell, "flags"), 1)), "stopped");
    assert_true(field_number(cell, "dropped_samples") >= 1);
    assert_string_equal(field_text(cell, "diagnosis"), "");
    assert_string_equal(field_text(cell, "bound"), "");
    json_decref(record);
}

static void an_engine_that_hangs_or_floods_is_stopped(void **state) {
    (void)state;
    assert_contains(DECODE(fake_bench(LLAMA_HELP, "sleep 100"), "--timeout", "1").err, "hung: no end in 1 s");
    assert_contains(DECODE(fake_bench(LLAMA_HELP, "exec yes loading"), "--json").err, "printed over 32 MiB");
}

// Repacking halves this engine's prefill, and speeds up its decode by a half.
static void each_phase_runs_with_the_setting_that_wins_its_race(void **state) {
    (void)state;
    const char *bench = fake_bench("--n-prompt -lm, --load-mode --repack",
                                   "case \"$*\" in *'-n 0 '*'--repack 0') s=80;; *'-n 0 '*) s=40;;\n"
                                   "*'--repack 0') s=10;; *) s=15;; esac\n"
                                   "echo \"{\\\"avg_ts\\\": 1, \\\"samples_ts\\\": [$s]}\"");
    json_t *record = outcome_json(
        MOEBENCH("run", "-m", tiny_model_file(), "-t", "1", "-r", "1", "--engine", bench, "--json"));
    assert_near(field_number(cell_at(record, 0), "tok_s.median"), 80, 1e-9);
    assert_near(field_number(cell_at(record, 0), "raced_flags.speedup"), 2, 1e-9);
    assert_contains(field_text(cell_at(record, 0), "command"), " -lm none --repack 0");
    assert_near(field_number(cell_at(record, 1), "tok_s.median"), 15, 1e-9);
    assert_string_equal(field_text(cell_at(record, 1), "raced_flags.used"), "--repack 1");
    json_decref(record);
    assert_contains(DECODE(bench, "--counters", "off").out, "`--repack 1`");

    scratch_text("calls", "");
    assert_succeeded(DECODE(bench, "--engine-flags", "--repack 0"));
    assert_null(strstr(calls(), "--repack 1"));

    bench = fake_bench("--n-prompt --repack", kept_text("kill -CONT $PPID; %s", STEADY));
    assert_null(strstr(DECODE(bench, "--counters", "off").out, "short trial"));
}

static void the_batched_tool_gets_the_flags_of_its_own_help(void **state) {
    (void)state;
    static const char *const cases[][2] = {{"-lm, --load-mode", " -c 768 -lm none -npp"},
                                           {"--mmap, --no-mmap", " -c 768 --no-mmap -npp"}};
    for (int index = 0; index < COUNT_OF(cases); index++) {
        const char *tool =
            fake_bench(cases[index][0], "echo '| PP | TG | B | S_PP t/s | S_TG t/s |'\n"
                                        "rmdir \"$0.loses-rows\" || echo '| 1 | 6 | 3 | 90 | 33 |'");
        assert_int_equal(mkdir(scratch_path("llama-batched-bench.loses-rows"), 0700), 0);
        assert_int_equal(rename(tool, scratch_path("llama-batched-bench")), 0);
        json_t *record = outcome_json(DECODE(fake_bench(LLAMA_HELP, STEADY), "--parallel", "3", "--json"));
        assert_contains(calls(), cases[index][1]);
        assert_near(field_number(cell_at(record, 0), "tok_s.median"), 33, 1e-9);
        json_decref(record);
    }
}

static void an_engines_pages_are_interleaved_over_several_nodes(void **state) {
    (void)state;
    if (access("/proc/self/numa_maps", R_OK) != 0) skip();
    const char *policy = scratch_path("policy");
    const char *bench =
        fake_bench(LLAMA_HELP, kept_text("head -n 1 /proc/self/numa_maps > '%s'; %s", policy, STEADY));
    setenv("HWLOC_SYNTHETIC", "pack:2 [numa] core:2 pu:1", 1);
    json_t *record = outcome_json(DECODE(bench, "--json"));
    const char *chosen = file_contents(policy, NULL);
    json_t *given = outcome_json(DECODE(bench, "--engine-flags", "--numa distribute", "--json"));
    unsetenv("HWLOC_SYNTHETIC");
    const json_t *contender = json_array_get(field_at(record, "contenders"), 0);
    if (field_equals(contender, "engine.numa", "first_touch"))
        assert_contains(json_string_value(json_array_get(field_at(contender, "engine.warnings"), 1)),
                        "one node");
    else
        assert_true(field_equals(contender, "engine.numa", "interleave") && strstr(chosen, " interleave:0"));
    assert_string_equal(field_text(json_array_get(field_at(given, "contenders"), 0), "engine.numa"), "given");
    assert_null(strstr(file_contents(policy, NULL), "interleave"));
    json_decref(record);
    json_decref(given);
}

static void a_file_that_our_engine_cannot_run_is_timed_and_not_counted(void **state) {
    (void)state;
    size_t size = 0;
    const char *original = file_contents(tiny_model_file(), &size);
    char *bytes = keep_copy(original, size);
    for (char *name; (name = memmem(bytes, 4096, "qwen3moe", 8));) name[4] = '9';
    const char *path = scratch_binary("future.gguf", bytes, size), *bench = fake_bench(LLAMA_HELP, STEADY);
    json_t *record =
        outcome_json(MOEBENCH("run", "-m", path, "-t", "1", "-r", "1", "--engine", bench, "--json"));
    assert_near(field_number(cell_at(record, 1), "tok_s.median"), 50, 1e-9);
    assert_string_equal(field_text(cell_at(record, 1), "work.source"), "unavailable");
    assert_string_equal(field_text(cell_at(record, 1), "diagnosis"), "");
    json_decref(record);
    assert_refused(MOEBENCH("run", "-m", path), STATUS_BAD_INPUT, "qwen9moe");
}

static void a_build_without_the_cpus_instructions_is_found_out(void **state) {
    (void)state;
    enum { REPEATS = 20 };
    static const uint8_t vpmaddubsw[] = {0xc4, 0xe2, 0x75, 0x04, 0xc2};
    uint8_t file[4096] = {0x7f, 'E', 'L', 'F'};
    for (int index = 1; index <= REPEATS; index++) memcpy(file + 64 * index, vpmaddubsw, sizeof vpmaddubsw);
    const char *path = scratch_binary("avx2-build", file, sizeof file);
    bool lacks_some = false;
    assert_null(missing_instructions_warning(path, "sse avx2\navx512_vnni", NULL, &lacks_some));
    const char *warning =
        missing_instructions_warning(path, "sse avx2 avx512_vnni amx_int8", NULL, &lacks_some);
    assert_true(lacks_some);
    assert_contains(warning, "(AVX-512 VNNI, AMX)");
    assert_null(missing_instructions_warning(path, "avx2 amx_int8", "amx_int8", &lacks_some));
}

// A simulated machine has no CPU that other load could disturb, so no sample is taken again.
static int simulate(void **state) {
    (void)state;
    return setenv("HWLOC_SYNTHETIC", "pack:1 l3:1(size=1048576) core:1 pu:1", 1);
}

static int stop_simulating(void **state) {
    (void)state;
    return unsetenv("HWLOC_SYNTHETIC");
}

#define UNDISTURBED(test) cmocka_unit_test_setup_teardown(test, simulate, stop_simulating)

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_external_engine_runs_the_same_cells_on_the_same_cpus),
        cmocka_unit_test(engines_share_the_file_of_a_catalogue_model),
        cmocka_unit_test(ik_gets_its_own_flags),
        UNDISTURBED(one_deep_sweep_serves_three_samples_of_both_phases),
        UNDISTURBED(llama_bench_fills_a_deep_context_once_for_both_phases),
        cmocka_unit_test(a_model_that_is_too_large_is_extrapolated),
        cmocka_unit_test(a_broken_engine_fails_the_cell_with_its_words),
        UNDISTURBED(a_row_of_another_test_fails_the_cell),
        UNDISTURBED(a_gpu_or_fewer_experts_is_recorded_and_gets_no_diagnosis),
        UNDISTURBED(a_cell_that_is_stopped_every_time_is_flagged_and_gets_no_diagnosis),
        cmocka_unit_test(an_engine_that_hangs_or_floods_is_stopped),
        UNDISTURBED(each_phase_runs_with_the_setting_that_wins_its_race),
        UNDISTURBED(the_batched_tool_gets_the_flags_of_its_own_help),
        cmocka_unit_test(an_engines_pages_are_interleaved_over_several_nodes),
        cmocka_unit_test(a_file_that_our_engine_cannot_run_is_timed_and_not_counted),
        cmocka_unit_test(a_build_without_the_cpus_instructions_is_found_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
