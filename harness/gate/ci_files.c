#include "analysis/regression/regression.h"
#include "common/files.h"
#include "harness/gate/gate.h"
#include "reports/gate/gate.h"

static bool is_markdown(const char *start, size_t size) {
    (void)size;
    static const enum record_kind kinds[] = {RECORD_KERNELS, RECORD_GATE, RECORD_COMPARE};
    for (int index = 0; index < COUNT_OF(kinds); index++) {
        const char *heading = kept_text("## moebench %s", record_kind_names[kinds[index]]);
        if (!strncmp(start + strspn(start, "\n"), heading, strlen(heading))) return true;
    }
    return false;
}

static bool is_empty_list(const char *start, size_t size) { return size < 4 && !strncmp(start, "[]", 2); }

// clang-format off
static const struct {
    const char *option, *help;
    void (*write)(const struct record *record, FILE *file);
    struct output_kind kind;
} formats[CI_FORMAT_COUNT] = {
    {"markdown", "Write a summary for a pull request", cases_write_markdown,
     {"a summary by moebench", .recognises = is_markdown}},
    {"junit", "Write JUnit XML", cases_write_junit,
     {"moebench's JUnit XML", .mark = "<testsuite name=\"moebench "}},
    {"benchmark-json", "Write the times for github-action-benchmark", cases_write_benchmark_json,
     {"a list of moebench's times", "\"unit\": \"us/", is_empty_list}},
};
// clang-format on

struct option_row ci_file_option(struct ci_files *files, int format) {
    return (struct option_row){formats[format].option, 0,          "FILE",
                               formats[format].help,   parse_text, .destination = &files->paths[format]};
}

bool ci_files_check(const struct ci_files *files, struct error *error) {
    for (int format = 0; format < CI_FORMAT_COUNT; format++) {
        const char *path = files->paths[format];
        if (!path) continue;
        for (int other = 0; other < format; other++)
            if (files->paths[other] && !strcmp(files->paths[other], path))
                return FAIL(error, STATUS_BAD_INPUT, "--%s and --%s name the same file",
                            formats[other].option, formats[format].option);
        struct output_file file;
        if (!output_file_open(&file, path, &formats[format].kind, error)) return false;
        output_file_close(&file, false, error);
    }
    return true;
}

static bool write_files(const struct ci_files *files, const struct record *record, struct error *error) {
    for (int format = 0; format < CI_FORMAT_COUNT; format++) {
        if (!files->paths[format]) continue;
        struct output_file file;
        if (!output_file_open(&file, files->paths[format], &formats[format].kind, error)) return false;
        formats[format].write(record, file.stream);
        if (!output_file_close(&file, true, error)) return false;
    }
    return true;
}

bool cases_deliver(struct recorder *recorder, const struct ci_files *files, struct error *error) {
    struct cases *cases = recorder->record->cases;
    cases->verdict = record_verdict(recorder->record);
    cases_explain(recorder->record);
    recorder->write_text = cases_write_text;
    bool is_saved = recorder_finish(recorder, error);
    if (!write_files(files, recorder->record, is_saved ? error : &(struct error){0}) || !is_saved)
        return false;
    return cases->verdict > CASE_INCONCLUSIVE ||
           FAIL(error, cases->verdict == CASE_INCONCLUSIVE ? STATUS_TOO_NOISY : STATUS_FAILED, "%s",
                cases->summary);
}

bool percents_check(double margin, double resolution, struct error *error) {
    return margin < resolution ||
           FAIL(error, STATUS_BAD_INPUT, "a resolution (%g%%) must be above --margin (%g%%)", resolution,
                margin);
}
