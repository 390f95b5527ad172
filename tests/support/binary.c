#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/support.h"

enum { MAX_ARGUMENTS = 128 };

pid_t start_moebench(const char *const *arguments) {
    const char *binary = getenv("MOEBENCH");
    const char *argv[MAX_ARGUMENTS] = {binary ? binary : "build/moebench"};
    for (int index = 0; arguments[index]; index++) {
        assert_true(index + 2 < MAX_ARGUMENTS);
        argv[index + 1] = arguments[index];
    }
    setenv("XDG_STATE_HOME", scratch_path("state"), 1); // where a run without --out keeps its record
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int flags = O_WRONLY | O_CREAT | O_TRUNC;
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, scratch_path(".out"), flags, 0600);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, scratch_path(".err"), flags, 0600);
    pid_t child = 0;
    setenv("MOEBENCH_IGNORE_LOAD", "1", 1);
    int failure = posix_spawn(&child, argv[0], &actions, NULL, (char *const *)argv, environ);
    unsetenv("MOEBENCH_IGNORE_LOAD");
    posix_spawn_file_actions_destroy(&actions);
    if (failure) fail_msg("cannot run %s: %s", argv[0], strerror(failure));
    return child;
}

// With $KEEP_RECORDS, each record that the binary prints is left in that folder for scripts/check-records.
static void keep_record(const char *output, pid_t child) {
    const char *folder = getenv("KEEP_RECORDS");
    if (!folder || strncmp(output, "{\n \"schema\"", 11) != 0) return;
    FILE *file = fopen(kept_text("%s/%s-%d.json", folder, program_invocation_short_name, child), "we");
    assert_non_null(file);
    fputs(output, file);
    fclose(file);
}

struct outcome finish_moebench(pid_t child) {
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    const char *output = file_contents(scratch_path(".out"), NULL);
    keep_record(output, child);
    return (struct outcome){WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), output,
                            file_contents(scratch_path(".err"), NULL)};
}

void assert_succeeded(struct outcome outcome) {
    if (outcome.status != 0) fail_msg("exit status %d: %s", outcome.status, outcome.err);
}

json_t *outcome_json(struct outcome outcome) {
    assert_succeeded(outcome);
    json_error_t error;
    json_t *document = json_loads(outcome.out, 0, &error);
    if (!document) fail_msg("the output is not JSON: %s", error.text);
    return document;
}

void assert_refused(struct outcome outcome, int status, const char *cause) {
    if (outcome.status != status) fail_msg("exit status %d, not %d: %s", outcome.status, status, outcome.err);
    assert_string_equal(outcome.out, "");
    assert_contains(outcome.err, cause);
    if (strcspn(outcome.err, "\n") + 1 != strlen(outcome.err)) fail_msg("not one line: %s", outcome.err);
}
