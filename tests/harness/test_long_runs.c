// What keeps a long run's record safe, and a shared one anonymous. test_run.c resumes a killed run.
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "common/output_file.h"
#include "harness/run/journal.h"
#include "results/privacy.h"
#include "results/record.h"
#include "runtime/runtime.h"
#include "tests/support/support.h"

static struct error error;

// To a writer, a limit on the size of files is a full disk.
static void limit_files(rlim_t bytes) {
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    limit.rlim_cur = MIN(bytes, limit.rlim_max);
    signal(SIGXFSZ, SIG_IGN);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &limit), 0);
}

static bool begin(struct journal *journal, const char *folder, bool resumes) {
    *journal = (struct journal){.out = scratch_path(folder), .resumes = resumes};
    journal_open(journal, "run", NULL, 1, (char *[]){"moebench run"});
    json_object_update_new(journal->record, json_pack("{sb s[]}", "complete", false, "cells"));
    return journal_begin(journal, &error);
}

static void a_full_or_unwritable_folder_is_found_before_measuring(void **state) {
    (void)state;
    const char *model = tiny_model();
    limit_files(4096);
    pid_t child = start_moebench(
        (const char *[]){"run", "-m", model, "--counters", "off", "--out", scratch_path("full"), NULL});
    limit_files(RLIM_INFINITY);
    assert_refused(finish_moebench(child), STATUS_UNABLE, "cannot write in");
    assert_refused(MOEBENCH("probe", "--out", scratch_text("a file", "")), STATUS_BAD_INPUT,
                   "cannot write in");
}

static void a_save_that_fails_leaves_the_last_one_whole(void **state) {
    (void)state;
    struct journal journal;
    assert_true(begin(&journal, "filling", false) && journal_save(&journal, &error));
    const char *before = file_contents(journal.path, NULL);
    json_object_set_new(journal.record, "label", json_text("%8000s", ""));
    limit_files(4096);
    bool saved = journal_save(&journal, &error);
    limit_files(RLIM_INFINITY);
    assert_false(saved);
    assert_int_equal(error.status, STATUS_UNABLE);
    assert_string_equal(file_contents(journal.path, NULL), before);
    journal_close(&journal);
}

static void an_interrupted_write_leaves_nothing_and_a_finished_one_stays_private(void **state) {
    (void)state;
    const char *path = scratch_text("private.txt", "before");
    assert_int_equal(chmod(path, 0600), 0);
    struct output_file file;
    assert_true(output_file_open(&file, path, NULL, &error) && output_file_close(&file, true, &error));
    struct stat status;
    assert_true(stat(path, &status) == 0 && (status.st_mode & ACCESSPERMS) == 0600);

    signal(SIGTERM, SIG_DFL);
    pid_t child = fork();
    if (!child) _exit(output_file_open(&file, path, NULL, &error) ? raise(SIGTERM) : 1);
    int ending = 0;
    assert_true(waitpid(child, &ending, 0) == child && WIFSIGNALED(ending));
    assert_int_equal(system_glob("%s.*", path).gl_pathc, 0);
}

static void two_runs_in_one_folder_never_share_a_record(void **state) {
    (void)state;
    struct journal first, second, resumed;
    assert_true(begin(&first, "shared", false) && begin(&second, "shared", false));
    assert_true(journal_save(&first, &error) && journal_save(&second, &error) &&
                journal_save(&second, &error));
    assert_string_not_equal(first.path, second.path);
    assert_false(begin(&resumed, "shared", true));
    assert_contains(error.message, "still going");
    journal_close(&resumed);

    const char *path = kept_text("%s", second.path);
    journal_close(&second);
    scratch_text("shared/damaged.json", "{");
    assert_true(begin(&resumed, "shared", true));
    assert_string_equal(resumed.path, path);
    journal_close(&resumed);
    journal_close(&first);
}

static void a_like_machines_record_is_not_resumed(void **state) {
    (void)state;
    struct journal journal;
    assert_true(begin(&journal, "elsewhere", false));
    json_object_set_new(journal.record, "resume_key", json_integer(-1));
    assert_true(journal_save(&journal, &error));
    journal_close(&journal);
    assert_true(begin(&journal, "elsewhere", true));
    assert_null(journal.path);
    journal_close(&journal);
}

static void a_run_outlasts_a_missing_likwid_and_says_so(void **state) {
    (void)state;
    setenv("PATH", scratch_path("no-programs"), 1);
    struct outcome outcome = MOEBENCH("run", "-m", tiny_model(), "-t", "1", "-p", "0", "-n", "2", "-r", "2",
                                      "--counters", "likwid");
    assert_succeeded(outcome);
    assert_contains(outcome.err, "install likwid");
}

static void paths_name_no_user(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"-m /home/jo/m.gguf -t 4", "-m m.gguf -t 4"},
        {"/home/Jo Q Doe/my models/m.gguf: 3 tok/s", "m.gguf: 3 tok/s"},
        {"C:\\Users\\Jo Doe\\m.gguf", "C:m.gguf"},
        {"trace:~jo/t.bin", "trace:t.bin"},
        {"/a/b /home/jo/c", "b c"},
        {"--out=/tmp", "--out=DIR"},
    };
    for (int index = 0; index < COUNT_OF(cases); index++) {
        json_t *text = json_without_paths(cases[index][0]);
        assert_string_equal(json_string_value(text), cases[index][1]);
        json_decref(text);
    }
    struct journal journal = {0};
    journal_open(&journal, "run", NULL, 6, (char *[]){"run", "--out", "/scratch/jo", "--out=jo", "-n", "o"});
    assert_string_equal(field_text(journal.record, "command"), "run --out DIR --out=DIR -n o");
    journal_close(&journal);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_full_or_unwritable_folder_is_found_before_measuring),
        cmocka_unit_test(a_save_that_fails_leaves_the_last_one_whole),
        cmocka_unit_test(an_interrupted_write_leaves_nothing_and_a_finished_one_stays_private),
        cmocka_unit_test(two_runs_in_one_folder_never_share_a_record),
        cmocka_unit_test(a_like_machines_record_is_not_resumed),
        cmocka_unit_test(a_run_outlasts_a_missing_likwid_and_says_so),
        cmocka_unit_test(paths_name_no_user),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
