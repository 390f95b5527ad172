// Today's binary against what each release stored and printed. README.md in this folder explains the files.
#include <fnmatch.h>
#include <glob.h>
#include <limits.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/release/difference.h"
#include "tests/support/support.h"

enum { MAX_WORDS = 40, MAX_SHOWN = 6 };

static struct {
    const char *command;
    const char *changes; // the text of changes.txt
    int differences;
} current;

static bool is_on_purpose(const char *place) {
    for (const char *line = current.changes; *line; line += strcspn(line, "\n"), line += *line == '\n') {
        char command_pattern[256], place_pattern[256], reason = 0;
        if (*line == '#' ||
            sscanf(line, "%255[^|\n]| %255s | %c", command_pattern, place_pattern, &reason) != 3)
            continue;
        command_pattern[strlen(command_pattern) - 1] = '\0'; // the space before the bar
        if (fnmatch(command_pattern, current.command, 0) == 0 && fnmatch(place_pattern, place, 0) == 0)
            return true;
    }
    return false;
}

static void report_difference(const char *place, const char *stored, const char *now) {
    if (is_on_purpose(place)) return;
    if (current.differences == 0) print_error("moebench %s\n", current.command);
    if (current.differences++ < MAX_SHOWN) print_error("    %s: was %.300s; is %.300s\n", place, stored, now);
}

static void keep_output(const char *stored_file, const char *ending, const char *output) {
    const char *folder = getenv("RELEASE_KEEP");
    if (!folder) return;
    const char *path = kept_text("%s/%s.%s", folder, strrchr(stored_file, '/') + 1, ending);
    FILE *file = fopen(path, "we");
    assert_non_null(file);
    fputs(output, file);
    fclose(file);
    print_error("    kept %s\n", path);
}

static void compare_output(const char *stored, const char *now) {
    if (strstr(current.command, "--json") && *stored)
        compare_json(stored, now, report_difference);
    else if (strstr(current.command, "--format csv") ||
             (strstr(current.command, "export") == current.command && !strstr(current.command, "--format")))
        compare_csv(stored, now, report_difference);
    else
        compare_text(stored, now, report_difference);
}

// Runs the command of one stored file, unless $RELEASE_ONLY leaves it out, and counts it as run and as
// differing.
static void replay(const char *stored_file, int *run, int *differing) {
    char *stored = (char *)file_contents(stored_file, NULL);
    int status = (int)strtol(strsep(&stored, "\n"), NULL, 10);
    char *arguments = strsep(&stored, "\n"), *command = (char *)kept_text("%s", arguments);
    for (char *tab = command; (tab = strchr(tab, '\t'));) *tab = ' ';
    const char *only = getenv("RELEASE_ONLY"), *words[MAX_WORDS + 1] = {0};
    if (only && !strstr(command, only)) return;
    for (int index = 0; arguments && index < MAX_WORDS; index++) words[index] = strsep(&arguments, "\t");

    current.command = command;
    current.differences = 0;
    struct outcome outcome = finish_moebench(start_moebench(words));
    if (outcome.status != status)
        report_difference("status", kept_text("%d", status), kept_text("%d %s", outcome.status, outcome.err));
    if (*outcome.out || outcome.status == status) compare_output(stored, outcome.out);
    ++*run;
    if (current.differences == 0) return;
    ++*differing;
    if (current.differences > MAX_SHOWN) print_error("    and %d more\n", current.differences - MAX_SHOWN);
    keep_output(stored_file, "was", stored);
    keep_output(stored_file, "is", outcome.out);
}

static void unpack_outputs(const char *folder) {
    const char *arguments[] = {"tar", "-xzf", "outputs.tar.gz", "-C", folder, NULL};
    pid_t child = 0;
    int status = -1;
    assert_int_equal(posix_spawnp(&child, "tar", NULL, NULL, (char *const *)arguments, environ), 0);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static void the_figures_of_0_1_0_still_come_out(void **state) {
    (void)state;
    assert_int_equal(chdir("tests/release/0.1.0"), 0);
    current.changes = file_contents("changes.txt", NULL);
    unpack_outputs(scratch_path(""));
    glob_t files;
    assert_int_equal(glob(scratch_path("outputs/*"), 0, NULL, &files), 0);
    int run = 0, differing = 0;
    for (size_t index = 0; index < files.gl_pathc; index++) replay(files.gl_pathv[index], &run, &differing);
    globfree(&files);
    print_message("%d commands, of which %d differ\n", run, differing);
    assert_true(run > 0);
    assert_int_equal(differing, 0);
}

static const char *noticed;
static void notice(const char *place, const char *stored, const char *now) {
    (void)stored, (void)now;
    noticed = kept_text("%s%s ", noticed, place);
}

static void the_comparison_sees_figures_and_not_wording(void **state) {
    (void)state;
    static const struct {
        void (*compare)(const char *, const char *, difference_handler *);
        const char *stored, *now, *places;
    } cases[] = {
        {compare_json, "{\"a\": [1, \"some prose\"]}", "{\"b\": 0, \"a\": [1.0000001, \"other words\"]}", ""},
        {compare_json, "{\"a\": [{\"b\": 1, \"c\": true}]}", "{\"a\": [{\"b\": 1.00001}]}", "a.0.b a.0.c "},
        {compare_json, "{\"source\": \"published\", \"a\": [1]}", "{\"source\": \"measured\", \"a\": [1, 2]}",
         "source a "},
        {compare_csv, "a,b\n1,x\n2,y\n", "c,b,a\n0,x,1\n0,y,3\n", "row.1.a "},
        {compare_text, "It reads 12.5 GB in 3 s.", "In 3 s,\n12.5 GB are read.", ""},
        {compare_text, "It reads 12.5 GB.", "It reads 112.5 GB.", "figure.12.5 "},
        {compare_text, "| a | 1 | 2 |\n| b | 3 | 4 |", "| a | 1 | 4 |\n| b | 3 | 2 |",
         "table-row table-row "},
        {compare_text, "<!doctype html><svg></svg><p>7</p>", "<!doctype html><p id=7>8</p>",
         "plots figure.7 "},
    };
    for (size_t index = 0; index < sizeof cases / sizeof *cases; index++) {
        noticed = "";
        cases[index].compare(cases[index].stored, cases[index].now, notice);
        assert_string_equal(noticed, cases[index].places);
    }
}

int main(void) {
    const char *named = getenv("MOEBENCH");
    char binary[PATH_MAX];
    if (realpath(named ? named : "build/moebench", binary)) setenv("MOEBENCH", binary, 1);
    setenv("HOME", scratch_path(""), 1); // so that no catalogue of the user's is read
    unsetenv("XDG_CONFIG_HOME");
    unsetenv("KEEP_RECORDS");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_comparison_sees_figures_and_not_wording),
        cmocka_unit_test(the_figures_of_0_1_0_still_come_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
