// No option, closed descriptor or signal costs the user a file or a record.
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/process.h"
#include "results/record/record.h"
#include "tests/support/support.h"

#define STORED_RUN "tests/release/0.1.0/records/run-ik-skipped.json"
#define QUICK "-t", "1", "-p", "0", "-n", "2", "-r", "1", "--counters", "off"

static struct error error;

// The script has the binary as $0, and the arguments after it.
#define SHELL(script, ...) shell((const char *[]){"sh", "-c", script, binary(), __VA_ARGS__, NULL})

static const char *binary(void) { return getenv("MOEBENCH") ? getenv("MOEBENCH") : "build/moebench"; }

static const char *shell(const char *const *arguments) {
    struct process_output output;
    process_run((struct process){.arguments = arguments}, &output, &error);
    const char *messages = kept_text("%s", output.err);
    process_output_free(&output);
    return messages;
}

static struct records records_in(const char *folder) {
    struct records found = {0};
    assert_int_equal(records_in_folder(scratch_path(folder), &found).count, 0);
    return found;
}

static void closed_descriptors_leave_the_record_whole(void **state) {
    (void)state;
    SHELL("\"$0\" \"$@\" <&- >&- 2>&-", "run", "-m", tiny_model(), QUICK, "--out", scratch_path("closed"));
    assert_int_equal(records_in("closed").count, 1);
}

static void a_closed_pipe_or_a_file_limit_kills_nothing(void **state) {
    (void)state;
    const char *pipe = scratch_path("pipe");
    assert_int_equal(mkfifo(pipe, 0600), 0);
    // The pipe's only reader is gone before the command starts.
    const char *script = "exec 3<>\"$1\" 4>\"$1\" 3<&-; shift; \"$0\" \"$@\" >&4 2>&4; echo $? >&2";
    assert_string_equal(SHELL(script, pipe, "run", "-m", tiny_model(), QUICK, "--out", scratch_path("piped")),
                        "141\n");
    assert_int_equal(records_in("piped").values[0]->sweep.cells.count, 1);

    assert_contains(SHELL("ulimit -f 8; \"$0\" \"$@\"", "run", "-m", tiny_model(), QUICK, "--out",
                          scratch_path("limited")),
                    "File too large");
    assert_int_equal(rmdir(scratch_path("limited")), 0);
}

// Each command ends with its output option, and may replace its own output alone.
static void an_output_replaces_nothing_but_its_own_kind(void **state) {
    (void)state;
    const char *const commands[][8] = {
        {"logits", "-m", tiny_model(), "--tokens", "3,9", "--out"},
        {"compare", STORED_RUN, STORED_RUN, "--markdown"},
        {"compare", STORED_RUN, STORED_RUN, "--junit"},
        {"compare", STORED_RUN, STORED_RUN, "--benchmark-json"},
        {"report", "--no-advice", STORED_RUN, "--format", "md", "--out"},
        {"fit", "--out"},
    };
    const char *theirs[] = {tiny_model_file(), scratch_text("record.json", file_contents(STORED_RUN, NULL)),
                            scratch_text("notes.md", "# Bids\n\n12345678")};
    for (int command = 0; command < COUNT_OF(commands); command++) {
        const char *arguments[10] = {0};
        int last = 0;
        for (; commands[command][last]; last++) arguments[last] = commands[command][last];
        for (int file = 0; file < COUNT_OF(theirs); file++) {
            arguments[last] = theirs[file];
            assert_refused(finish_moebench(start_moebench(arguments)), STATUS_BAD_INPUT, "exists and is not");
        }
        arguments[last] = scratch_path(kept_text("own-%d", command));
        for (int run = 0; run < 2; run++)
            assert_int_not_equal(finish_moebench(start_moebench(arguments)).status, STATUS_BAD_INPUT);
    }
    assert_string_equal(file_contents(theirs[1], NULL), file_contents(STORED_RUN, NULL));
}

static void a_combined_report_outlasts_the_next_run(void **state) {
    (void)state;
    const char *folder = scratch_path("combined"), *page = scratch_path("combined/report.html");
    for (int run = 0; run < 2; run++)
        assert_contains(MOEBENCH("run", "-m", tiny_model(), QUICK, "--out", folder).out, page);
    assert_succeeded(MOEBENCH("report", "--no-advice", folder, "--out", page));
    const char *combined = file_contents(page, NULL);
    assert_null(strstr(MOEBENCH("run", "-m", tiny_model(), QUICK, "--out", folder).out, page));
    assert_string_equal(file_contents(page, NULL), combined);
}

static void a_damaged_record_is_named_and_passed_over(void **state) {
    (void)state;
    assert_int_equal(mkdir(scratch_path("mixed"), 0700), 0);
    scratch_text("mixed/a-cut.json", "{\"schema\": 1, \"ki");
    assert_refused(MOEBENCH("export", scratch_path("mixed")), STATUS_BAD_INPUT, "a-cut.json");
    scratch_text("mixed/b-whole.json", file_contents(STORED_RUN, NULL));
    scratch_text("mixed/c-bare.json", "{\"schema\": 1}");
    struct outcome outcome = MOEBENCH("export", scratch_path("mixed"));
    assert_succeeded(outcome);
    assert_contains(outcome.out, "ik_llama.cpp");
    assert_contains(outcome.err, "a-cut.json");
    assert_contains(outcome.err, "c-bare.json");
}

static void a_model_of_another_shape_is_not_resumed(void **state) {
    (void)state;
    const char *model = tiny_model(), *folder = scratch_path("shapes");
    assert_succeeded(MOEBENCH("run", "-m", model, QUICK, "--out", folder));
    assert_contains(MOEBENCH("run", "-m", model, QUICK, "--out", folder, "--resume").err, "Resuming");
    char *description = kept_text("%s", file_contents(scratch_path("tiny.json"), NULL));
    strstr(description, "tok\": 2")[strlen("tok\": ")] = '5';
    scratch_text("tiny.json", description);
    assert_contains(MOEBENCH("run", "-m", model, QUICK, "--out", folder, "--resume").err, "starting one");
}

// The engine interrupts the run in its second cell.
static void an_interrupted_run_says_where_its_record_is(void **state) {
    (void)state;
    const char *bench =
        scratch_text("llama-bench", "#!/bin/sh\ncase \"$*\" in --help) echo --n-prompt;;\n"
                                    "*'-p 0'*) kill -INT $PPID; exec sleep 9;;\n"
                                    "*) echo '{\"avg_ts\": 7, \"samples_ts\": [7]}';; esac\n");
    assert_int_equal(chmod(bench, 0700), 0);
    signal(SIGINT, SIG_DFL);
    struct outcome outcome = MOEBENCH("run", "-m", tiny_model(), "-t", "1", "-r", "1", "--engine", bench,
                                      "--out", scratch_path("cut"));
    assert_int_equal(outcome.status, 128 + SIGINT);
    assert_contains(outcome.err, kept_text("%s has 1 cell,", records_in("cut").values[0]->path));
    assert_contains(outcome.err, "--resume");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(closed_descriptors_leave_the_record_whole),
        cmocka_unit_test(a_closed_pipe_or_a_file_limit_kills_nothing),
        cmocka_unit_test(an_output_replaces_nothing_but_its_own_kind),
        cmocka_unit_test(a_combined_report_outlasts_the_next_run),
        cmocka_unit_test(a_damaged_record_is_named_and_passed_over),
        cmocka_unit_test(a_model_of_another_shape_is_not_resumed),
        cmocka_unit_test(an_interrupted_run_says_where_its_record_is),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
