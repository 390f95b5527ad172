#include <stdlib.h>
#include <string.h>

#include "common/memory.h"
#include "harness/commands.h"
#include "harness/gate/case_filter.h"
#include "harness/gate/ci_files.h"
#include "harness/gate/kernel_survey.h"
#include "harness/shared_options.h"
#include "kernels/kernels.h"
#include "reports/case_tables.h"
#include "results/case_verdicts.h"
#include "results/fields.h"

enum { MAX_REPETITIONS = 10000 };

struct kernels_options {
    struct text_list operations, types, isas, patterns;
    struct kernel_survey survey;
    struct ci_files files;
    struct journal journal;
    const char *label;
    bool lists, json;
};

// The words stay in the command line, which the record has been given before.
static bool parse_words(const struct option_row *row, const char *text, struct error *error) {
    char *rest = (char *)text;
    for (const char *word = NULL; (word = strsep(&rest, ","));) {
        if (!*word) return FAIL(error, STATUS_BAD_INPUT, "a name is empty");
        text_list_add(row->destination, word);
    }
    return true;
}

static bool read_options(int argc, char **argv, struct kernels_options *options, struct error *error) {
    // clang-format off
    const struct option_row rows[] = {
        {"op", 0, "LIST", "Only these operations, such as multiply,attention", parse_words, &options->operations, .aliases = {"operation"}},
        {"type", 0, "LIST", "Only these types, such as q4_k,f16", parse_words, .destination = &options->types},
        {"isa", 0, "LIST", "The kernels, such as avx2,avx512 (default: the fastest)", parse_words, .destination = &options->isas},
        cases_option(&options->patterns),
        {"list", 0, NULL, "Print the cases' names, and time nothing", parse_flag, .destination = &options->lists},
        {"threads", 't', "N", "Threads, each with data of its own (default 1)", parse_int, &options->survey.threads, .least = 1, .most = MAX_THREADS},
        {"repetitions", 'r', "N", "Samples of each case (default 15)", parse_int, &options->survey.repetitions, .least = 1, .most = MAX_REPETITIONS},
        {"label", 0, "TEXT", "A name for the record", parse_text, .destination = &options->label},
        out_option(&options->journal.out),
        CI_FILE_OPTION_ROWS(&options->files),
        json_option(&options->json),
        {0},
    };
    // clang-format on
    struct usage usage = {
        .summary =
            "Checks every kernel, and times it on real models' shapes, hot in cache and streaming from DRAM.",
        .examples = "  moebench kernels\n"
                    "  moebench kernels --op multiply --type q4_k,q6_k\n"
                    "  moebench kernels --cases 'attention/*/hot' --out history",
        .rows = rows,
    };
    return options_parse(argc, argv, &usage, error) && ci_files_check(&options->files, error);
}

static bool is_among(const char *name, struct text_list names) {
    for (int index = 0; index < names.count; index++)
        if (!strcasecmp(name, names.values[index])) return true;
    return names.count == 0;
}

static const char *operation_of(const struct kernel_case *entry) { return entry->operation->name; }
static const char *type_of(const struct kernel_case *entry) { return entry->type_name; }

static bool check_names(struct text_list names, const char *what, struct kernel_cases cases,
                        const char *(*name_of)(const struct kernel_case *), struct error *error) {
    json_t *known = json_object(), *unused = NULL;
    for (int index = 0; index < cases.count; index++)
        json_object_set_new(known, name_of(&cases.values[index]), json_true());
    bool is_known = true;
    for (int index = 0; is_known && index < names.count; index++) {
        const char *name = NULL;
        is_known = FAIL(error, STATUS_BAD_INPUT, "unknown %s '%.60s'; there are:", what, names.values[index]);
        json_object_foreach (known, name, unused) {
            struct error so_far = *error;
            error_set(error, STATUS_BAD_INPUT, "%s %s", so_far.message, name);
            is_known |= !strcasecmp(name, names.values[index]);
        }
    }
    json_decref(known);
    return is_known;
}

static bool choose_cases(const struct kernels_options *options, struct kernel_cases *cases,
                         struct error *error) {
    if (!check_names(options->operations, "operation", *cases, operation_of, error) ||
        !check_names(options->types, "type", *cases, type_of, error))
        return false;
    json_t *names = json_array();
    int kept = 0;
    for (const struct kernel_case *entry = cases->values; entry < cases->values + cases->count; entry++) {
        json_array_append_new(names, json_string(entry->name));
        if (is_among(operation_of(entry), options->operations) && is_among(type_of(entry), options->types) &&
            (!options->patterns.count || case_matches(entry->name, options->patterns)))
            cases->values[kept++] = *entry;
    }
    cases->count = kept;
    bool are_found = patterns_check(options->patterns, names, error);
    json_decref(names);
    return are_found && (kept || FAIL(error, STATUS_BAD_INPUT, "no case passes all the filters"));
}

static bool choose_isas(struct text_list isas, struct kernel_survey *survey, struct error *error) {
    survey->tables = allocate(isas.count + 1, sizeof(const struct kernels *));
    for (int index = 0; index < MAX(isas.count, 1); index++) {
        const struct kernels *kernels = kernels_select(isas.count ? isas.values[index] : NULL, error);
        if (!kernels) return false;
        bool is_new = true;
        for (int other = 0; other < survey->table_count; other++) is_new &= survey->tables[other] != kernels;
        if (is_new) survey->tables[survey->table_count++] = kernels;
    }
    return true;
}

static bool check_any_ran(const json_t *record, struct error *error) {
    const json_t *cases = field_at(record, "cases");
    return cases_with_verdict(record, "skipped") < (int)json_array_size(cases) ||
           FAIL(error, STATUS_UNABLE, "every case was skipped: %s",
                field_text(json_array_get(cases, 0), "reason"));
}

static bool run(struct kernels_options *options, struct error *error) {
    struct kernel_survey *survey = &options->survey;
    if (!choose_cases(options, &survey->cases, error) || !choose_isas(options->isas, survey, error))
        return false;
    for (int index = 0; options->lists && index < survey->cases.count; index++)
        puts(survey->cases.values[index].name);
    if (options->lists) return true;
    json_object_set_new(options->journal.record, "label",
                        json_text("%s", options->label ? options->label : ""));
    return journal_begin(&options->journal, error) &&
           kernel_survey_run(survey, options->journal.record, error) &&
           check_any_ran(options->journal.record, error) &&
           cases_deliver(&options->journal, &options->files, options->json, error);
}

bool kernels_command(int argc, char **argv, struct error *error) {
    struct kernels_options options = {.survey = {kernel_cases_list(), .threads = 1, .repetitions = 15},
                                      .journal.write_text = cases_write_text};
    journal_open(&options.journal, "kernels", NULL, argc, argv);
    bool done = read_options(argc, argv, &options, error) && run(&options, error);
    journal_close(&options.journal);
    free(options.survey.cases.values);
    free(options.survey.tables);
    return done;
}
