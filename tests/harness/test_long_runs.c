// What keeps a long run's record safe, and a shared one anonymous. test_run.c resumes a killed run.
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "common/files.h"
#include "harness/cli/cli.h"
#include "runtime/runtime.h"
#include "tests/support/support.h"

#define STORED_RUN "tests/release/0.1.0/records/run-ik-skipped.json"

static struct error error;

// To a writer, a limit on the size of files is a full disk.
static void limit_files(rlim_t bytes) {
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    limit.rlim_cur = MIN(bytes, limit.rlim_max);
    signal(SIGXFSZ, SIG_IGN);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &limit), 0);
}

static bool begin(struct recorder *recorder, const char *folder, bool resumes) {
    *recorder = (struct recorder){.out = scratch_path(folder), .resumes = resumes};
    struct record *record = recorder_open(recorder, RECORD_RUN, 1, (char *[]){"moebench run"});
    const struct record *stored = record_load(STORED_RUN, &error);
    assert_non_null(stored);
    record->machine = stored->machine;
    record->sweep = stored->sweep;
    return recorder_begin(recorder, &error);
}

// As the end of its process would.
static void end(const struct recorder *recorder) {
    if (recorder->lock) fclose(recorder->lock);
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
    struct recorder recorder;
    assert_true(begin(&recorder, "filling", false) && recorder_save(&recorder, &error));
    const char *before = file_contents(recorder.record->path, NULL);
    recorder.record->label = kept_text("%8000s", "");
    limit_files(4096);
    bool saved = recorder_save(&recorder, &error);
    limit_files(RLIM_INFINITY);
    assert_false(saved);
    assert_int_equal(error.status, STATUS_UNABLE);
    assert_string_equal(file_contents(recorder.record->path, NULL), before);
    end(&recorder);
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
    struct recorder first, second, resumed;
    assert_true(begin(&first, "shared", false));
    assert_true(begin(&second, "shared", false));
    assert_true(recorder_save(&first, &error) && recorder_save(&second, &error) &&
                recorder_save(&second, &error));
    assert_string_not_equal(first.record->path, second.record->path);
    assert_false(begin(&resumed, "shared", true));
    assert_contains(error.message, "still going");
    end(&resumed);

    const char *path = kept_text("%s", second.record->path);
    end(&second);
    scratch_text("shared/damaged.json", "{");
    assert_true(begin(&resumed, "shared", true));
    assert_string_equal(resumed.record->path, path);
    end(&resumed);
    end(&first);
}

static void a_like_machines_record_is_not_resumed(void **state) {
    (void)state;
    struct recorder recorder;
    assert_true(begin(&recorder, "elsewhere", false));
    recorder.record->sweep.resume_key = -1;
    assert_true(recorder_save(&recorder, &error));
    end(&recorder);
    assert_true(begin(&recorder, "elsewhere", true));
    assert_string_equal(recorder.record->path, "");
    end(&recorder);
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
    for (int index = 0; index < COUNT_OF(cases); index++)
        assert_string_equal(without_paths(cases[index][0]), cases[index][1]);
    const struct record *record =
        recorder_open(&(struct recorder){0}, RECORD_RUN, 6,
                      (char *[]){"run", "--out", "/scratch/jo", "--out=jo", "-n", "o"});
    assert_string_equal(record->command, "run --out DIR --out=DIR -n o");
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
