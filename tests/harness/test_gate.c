// The gate, between builds that are played by shell scripts and so have known times.
#include <stdlib.h>
#include <sys/stat.h>

#include "common/process.h"
#include "tests/support/support.h"

static const char *script(const char *name, const char *text) {
    const char *path = scratch_text(name, kept_text("#!/bin/sh\n%s\n", text));
    assert_int_equal(chmod(path, 0700), 0);
    return path;
}

// `cases` are names between blanks. `on_open` is shell text that sees the request in $line, and may set
// $time, $experts, $output or $reply.
static const char *build(const char *name, const char *cases, const char *on_open) {
    return script(
        name,
        kept_text(
            "echo '{\"protocol\": 1, \"build\": {\"commit\": \"%s\"}}'\n"
            "for name in %s; do list=$list${list:+,}'{\"name\": \"'$name'\", \"default\": true, \"per\": \"call\"}'; done\n"
            "while read -r line; do case $line in\n"
            "*'\"start\"'*) echo '{\"cases\": ['\"$list\"']}';;\n"
            "*'\"open\"'*) time=1 experts=0.5 output=2 reply=\n%s\n"
            "  [ -n \"$reply\" ] || reply='{\"tolerance\": 0.01, \"outputs\": [[1, '$output']]}'; echo \"$reply\";;\n"
            "*) echo '{\"seconds\": '$time', \"operators\": {\"head\": 0.5, \"experts\": '$experts'}}';;\n"
            "esac; done",
            name, cases, on_open));
}

#define GATE(base, head, ...) MOEBENCH("gate", "--base", base, "--head", head, "--json", __VA_ARGS__)

static json_t *record_of(struct outcome outcome, int status) {
    if (outcome.status != status) fail_msg("exit status %d, not %d: %s", outcome.status, status, outcome.err);
    json_t *record = json_loads(outcome.out, 0, NULL);
    assert_non_null(record);
    return record;
}

static const json_t *case_at(const json_t *record, size_t index) {
    return json_array_get(field_at(record, "cases"), index);
}

static void a_slowdown_is_named_and_lone_cases_are_reported(void **state) {
    (void)state;
    struct outcome outcome =
        GATE(build("base", "steady 'a<b>&c' gone", ""),
             build("head", "steady 'a<b>&c' new", "case $line in *'a<b'*) time=1.03 experts=0.53;; esac"),
             "--junit", scratch_path("gate.xml"), "--markdown", scratch_path("gate.md"), "--benchmark-json",
             scratch_path("times.json"));
    json_t *record = record_of(outcome, 1);
    assert_contains(outcome.err, "1 of 4 cases slower: a<b>&c (+3.0% in time, the most in experts)");
    static const char *const verdicts[] = {"same", "slower", "base_only", "head_only"};
    for (int index = 0; index < COUNT_OF(verdicts); index++)
        assert_string_equal(field_text(case_at(record, index), "verdict"), verdicts[index]);
    assert_near(field_number(case_at(record, 1), "time_ratio.low"), 1.03, 1e-6);
    assert_near(field_number(record, "rounds"), 6, 0);
    assert_string_equal(field_text(record, "head.build.commit"), "head");
    json_decref(record);

    const char *xml = file_contents(scratch_path("gate.xml"), NULL);
    assert_contains(xml, "tests=\"4\" failures=\"1\" errors=\"0\" skipped=\"2\"");
    assert_contains(xml, "name=\"a&#60;b&#62;&#38;c\"><failure message=\"slower: +3.0%");
    assert_contains(file_contents(scratch_path("gate.md"), NULL),
                    "| a&lt;b&gt;&amp;c | slower | 1.00 s | 1.03 s | +3.0% |");
    json_t *times = json_load_file(scratch_path("times.json"), 0, NULL);
    assert_int_equal(json_array_size(times), 2);
    assert_string_equal(field_text(json_array_get(times, 1), "unit"), "us/call");
    assert_near(field_number(json_array_get(times, 1), "value"), 1.03e6, 1e-6);
    json_decref(times);
}

// Every other process of the head is a third slower, however many pairs it gives.
static void noise_between_processes_leaves_the_answer_open(void **state) {
    (void)state;
    const char *mark = scratch_path("mark");
    const char *head =
        build("head", "one", kept_text("if rm '%s'; then time=1.3; else time=0.9; : >'%s'; fi", mark, mark));
    json_t *record = record_of(GATE(build("base", "one", ""), head, "--budget", "1"), 4);
    assert_string_equal(field_text(record, "verdict"), "inconclusive");
    json_decref(record);
}

static void assert_fails(const char *head, const char *reason) {
    struct outcome outcome =
        GATE(build("base", "one", ""), head, "--timeout", strstr(reason, "hung") ? "1" : "60");
    json_t *record = record_of(outcome, 1);
    assert_string_equal(field_text(record, "verdict"), "failed");
    assert_contains(outcome.err, reason);
    json_decref(record);
}

static void a_broken_head_fails_with_the_reason(void **state) {
    (void)state;
    const char *refusal = "reply='{\"error\": \"wrong results: row 7\", \"status\": 1}'";
    assert_fails(build("head", "one", "echo last words >&2; kill -KILL $$"),
                 "one (head: crashed (Killed): last words)");
    assert_fails(build("head", "one", "sleep 100"), "one (head: hung: no answer in 1 s)");
    assert_fails(build("head", "one", "output=2.2"), "wrong results: they differ from the base's by 0.089");
    assert_fails(build("head", "one", "time=0"), "no time for a sample");
    assert_fails(build("head", "one", "reply=nonsense"), "other than the worker protocol");
    assert_fails(build("head", "one new", kept_text("case $line in *new*) %s;; esac", refusal)),
                 "new (head: wrong results: row 7)");
    assert_fails(script("head", "exit 134"), "start (head: crashed (exit status 134))");
    json_decref(record_of(
        GATE(build("base", "one", ""), build("head", "one", "output=2.2 time=0.9"), "--ignore-outputs"), 0));
}

static void results_are_checked_after_time_is_up(void **state) {
    (void)state;
    const char *head = build("head", "one two", "case $line in *one*) sleep 1;; *) output=3;; esac");
    struct outcome outcome = GATE(build("base", "one two", ""), head, "--budget", "1");
    assert_int_equal(outcome.status, 1);
    assert_contains(outcome.err, "two (head: wrong results");
}

static void a_broken_base_is_not_blamed_on_the_head(void **state) {
    (void)state;
    json_t *record =
        record_of(GATE(build("base", "one", "exit 9"), build("head", "one", ""), "--bisect"), 125);
    assert_string_equal(field_text(case_at(record, 0), "reason"), "base: crashed (exit status 9)");
    json_decref(record);
}

static void bad_input_is_refused(void **state) {
    (void)state;
    const char *base = build("base", "one", "");
    assert_refused(GATE(base, script("head", "echo '{\"protocol\": 2}'"), NULL), 2,
                   "version 2 of the worker protocol");
    assert_refused(GATE(base, script("head", "echo hello"), NULL), 2, "neither a moebench");
    assert_refused(GATE(scratch_path("absent"), base, NULL), 2, "cannot run absent: No such file");
    assert_refused(GATE(base, build("head", "other", ""), NULL), 2, "share none of the cases");
    assert_refused(GATE(base, base, "--cases", "two*"), 2, "no case matches 'two*'");
    assert_refused(GATE(base, base, "--head-flags", "-fa 0"), 2, "takes no flags");
    assert_refused(GATE(base, base, "--junit", base), 2, "is not moebench's JUnit");
    assert_refused(GATE(base, base, "--margin", "5", "--resolution", "3"), 2, "must be above --margin");
}

static void each_llama_bench_gets_its_own_flags(void **state) {
    (void)state;
    const char *peer = script(
        "llama-bench", "case $* in --help) echo ' --n-prompt -fa, '; exit;; gate*) exit 1;;\n"
                       "*'-n 0'*'-fa 0') speed=40;; *) speed=50;; esac\n"
                       "echo '[{\"build_commit\": \"abc\", \"avg_ts\": 1, \"samples_ts\": ['$speed']}]'");
    json_t *record = record_of(GATE(peer, peer, "--head-flags", "-fa 0", "-m", tiny_model(), "-t", "1"), 1);
    assert_contains(field_text(case_at(record, 0), "name"), "prefill/");
    assert_near(field_number(case_at(record, 0), "time_ratio.median"), 1.25, 1e-6);
    assert_string_equal(field_text(case_at(record, 1), "verdict"), "same");
    assert_string_equal(field_text(record, "head.build.commit"), "abc");
    assert_near(field_number(record, "budget_seconds"), 300, 0);
    json_decref(record);
    assert_refused(GATE(build("base", "one", ""), peer, "-m", tiny_model(), "-t", "1"), 2,
                   "one side is a llama-bench");
}

static void a_slowdown_at_depth_alone_is_gated(void **state) {
    (void)state;
    const char *peer =
        script("llama-bench", "case $* in --help) echo ' --n-prompt -fa, '; exit;; gate*) exit 1;;\n"
                              "*'-p 0 -n 7 -d 900 '*'-fa 0') speed=25;; *) speed=50;; esac\n"
                              "echo '[{\"avg_ts\": 1, \"samples_ts\": ['$speed']}]'");
    script("llama-batched-bench", "echo '| PP | TG | B | S_PP t/s | S_TG t/s |'\n"
                                  "case $* in *'-npp 1 '*) depth=1;; *) depth=900;; esac\n"
                                  "echo \"| $depth | 7 | 4 | 90 | 80 |\"");
    json_t *record = record_of(GATE(peer, peer, "--head-flags", "-fa 0", "-m", tiny_model(), "-t", "1", "-p",
                                    "0", "-n", "7", "-d", "0,900", "--parallel", "1,4"),
                               1);
    assert_int_equal(json_array_size(field_at(record, "cases")), 4);
    for (int index = 0; index < 4; index++) {
        const char *name = field_text(case_at(record, index), "name");
        bool is_deep_alone = text_equals(strstr(name, "/t1/"), "/t1/n7/d900");
        assert_string_equal(field_text(case_at(record, index), "verdict"), is_deep_alone ? "slower" : "same");
    }
    json_decref(record);
    assert_refused(GATE(build("base", "one", ""), build("head", "one", ""), "-d", "900"), 2, "llama-bench");
}

// The head is this build, given a model that differs in using one expert fewer.
static void one_dropped_expert_of_many_is_caught(void **state) {
    (void)state;
    for (int used = 23; used <= 24; used++) {
        mkdir(scratch_path(kept_text("uses-%d", used)), 0700);
        scratch_text(
            kept_text("uses-%d/many.json", used),
            kept_text("{\"like\": \"granite-3.1-1b-a400m\", \"num_hidden_layers\": 2, \"hidden_size\": 256,"
                      " \"num_attention_heads\": 4, \"num_key_value_heads\": 2, \"vocab_size\": 512,"
                      " \"intermediate_size\": 256, \"num_experts_per_tok\": %d}",
                      used));
    }
    const char *binary = getenv("MOEBENCH") ? getenv("MOEBENCH") : "build/moebench";
    const char *head = script("head", kept_text("sed -u s/uses-24/uses-23/ | '%s' \"$@\"", binary));
    struct outcome outcome =
        GATE(binary, head, "-m", scratch_path("uses-24/many.json:q8_0"), "-t", "1", "--cases", "decode/*");
    assert_int_equal(outcome.status, 1);
    const char *distance = strstr(outcome.err, "differ from the base's by ");
    assert_non_null(distance);
    assert_true(strtod(distance + strlen("differ from the base's by "), NULL) < 2.5e-2);
}

static void a_simulated_topology_is_warned_of(void **state) {
    (void)state;
    setenv("HWLOC_SYNTHETIC", "pack:1 numa:1 l3:1(size=1048576) core:2 pu:1", 1);
    struct outcome gate = MOEBENCH("gate", "--base", build("base", "one", ""), "--head",
                                   build("head", "one", "")),
                   kernels = MOEBENCH("kernels", "--cases", "blend/*/hot", "-r", "1");
    unsetenv("HWLOC_SYNTHETIC");
    assert_contains(gate.out, "topology was simulated");
    assert_contains(kernels.out, "topology was simulated");
}

// The requests are spelt out, since gates of other commits send them.
static void the_worker_speaks_protocol_one(void **state) {
    (void)state;
    const char *requests = kept_text(
        "{\"do\": \"sample\"}\n"
        "{\"do\": \"start\", \"model\": \"%s\", \"layers\": 0, \"threads\": 1, \"memory_bytes\": 1000000000}\n"
        "{\"do\": \"open\", \"case\": \"multiply/q4_k/qwen3-expert-up/t1/hot\", \"check\": true}\n{\"do\": \"sample\"}\n"
        "{\"do\": \"open\", \"case\": \"decode/%s/4-layers/t1\", \"check\": true}\n{\"do\": \"sample\"}\n"
        "{\"do\": \"open\", \"case\": \"absent\"}\n{\"do\": \"sample\"}\n",
        tiny_model(), strrchr(tiny_model(), '/') + 1);
    struct process_output output;
    struct error error;
    const char *binary = getenv("MOEBENCH");
    const char *arguments[] = {binary ? binary : "build/moebench", "gate", "--worker", NULL};
    if (!process_run((struct process){arguments, .input = requests}, &output, &error))
        fail_msg("%s", error.message);
    json_t *replies[9] = {0};
    char *rest = output.out;
    for (int index = 0; rest && index < COUNT_OF(replies); index++)
        replies[index] = json_loads(strsep(&rest, "\n"), 0, NULL);
    assert_near(field_number(replies[0], "protocol"), 1, 0);
    assert_contains(field_text(replies[1], "error"), "must be `start`");
    int defaults = 0;
    for (size_t index = 0; index < json_array_size(field_at(replies[2], "cases")); index++)
        defaults += field_is_true(case_at(replies[2], index), "default");
    assert_int_equal(defaults, 20);
    assert_int_equal(json_array_size(field_at(replies[3], "outputs")), 1);
    assert_near(field_number(replies[3], "tolerance"), 0.01, 0);
    assert_true(field_number(replies[4], "seconds") > 0);
    assert_int_equal(json_array_size(field_at(replies[5], "outputs")), 5);
    assert_true(field_number(replies[6], "operators.experts") > 0);
    assert_near(field_number(replies[7], "status"), 2, 0);
    assert_string_equal(field_text(replies[8], "error"), "no case is open");
    for (int index = 0; index < COUNT_OF(replies); index++) json_decref(replies[index]);
    process_output_free(&output);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_slowdown_is_named_and_lone_cases_are_reported),
        cmocka_unit_test(noise_between_processes_leaves_the_answer_open),
        cmocka_unit_test(a_broken_head_fails_with_the_reason),
        cmocka_unit_test(results_are_checked_after_time_is_up),
        cmocka_unit_test(a_broken_base_is_not_blamed_on_the_head),
        cmocka_unit_test(bad_input_is_refused),
        cmocka_unit_test(each_llama_bench_gets_its_own_flags),
        cmocka_unit_test(a_slowdown_at_depth_alone_is_gated),
        cmocka_unit_test(one_dropped_expert_of_many_is_caught),
        cmocka_unit_test(a_simulated_topology_is_warned_of),
        cmocka_unit_test(the_worker_speaks_protocol_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
