#include "harness/gate/gate.h"
#include "harness/microbench/microbench.h"

enum { MAX_REPETITIONS = 10000 };

struct kernels_options {
    struct text_list operations, types, isas, patterns;
    struct kernel_survey survey;
    struct ci_files files;
    struct recorder recorder;
    bool lists;
};

static bool parse_words(const struct option_row *row, const char *text, struct error *error) {
    char *rest = kept_text("%s", text);
    for (const char *word = NULL; (word = strsep(&rest, ","));) {
        if (!*word) return FAIL(error, STATUS_BAD_INPUT, "a name is empty");
        text_list_add(row->destination, "%s", word);
    }
    return true;
}

static bool read_options(int argc, char **argv, struct kernels_options *options, struct error *error) {
    // clang-format off
    const struct option_row rows[] = {
        {"op", 0, "LIST", "Only these operations, such as multiply,attention", parse_words, &options->operations, .aliases = {"operation"}},
        {"type", 0, "LIST", "Only these types, such as q4_k,f16", parse_words, &options->types, .repeats = true},
        {"isa", 0, "LIST", "The kernels, such as avx2,avx512 (default: the fastest)", parse_words, &options->isas, .repeats = true},
        cases_option(&options->patterns),
        {"list", 0, NULL, "Print the cases' names, and time nothing", parse_flag, .destination = &options->lists},
        {"threads", 't', "N", "Threads, each with data of its own (default 1)", parse_int, &options->survey.threads, .least = 1, .most = MAX_THREADS},
        {"repetitions", 'r', "N", "Samples of each case (default 15)", parse_int, &options->survey.repetitions, .least = 1, .most = MAX_REPETITIONS},
        {"label", 0, "TEXT", "A name for the record", parse_text, .destination = &options->recorder.label},
        out_option(&options->recorder.out),
        CI_FILE_OPTION_ROWS(&options->files),
        json_option(&options->recorder.json),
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
    return !names.count || name_index(name, names.values, names.count) >= 0;
}

static bool check_names(struct text_list names, const char *what, struct text_list all, struct error *error) {
    FOR_EACH (name, names)
        if (!is_among(*name, all))
            return FAIL(error, STATUS_BAD_INPUT, "unknown %s '%.60s'; there are: %s", what, *name,
                        text_list_join(all, " "));
    return true;
}

static bool choose_cases(struct kernels_options *options, struct error *error) {
    struct kernel_cases all = kernel_cases_list();
    struct text_list names = {0}, operations = {0}, types = {0};
    FOR_EACH (entry, all) {
        LIST_ADD(names, entry->name);
        text_list_add_new(&operations, "%s", entry->operation_name);
        text_list_add_new(&types, "%s", entry->type_name);
        if (is_among(entry->operation_name, options->operations) &&
            is_among(entry->type_name, options->types) &&
            (!options->patterns.count || case_matches(entry->name, options->patterns)))
            LIST_ADD(options->survey.cases, *entry);
    }
    return check_names(options->operations, "operation", operations, error) &&
           check_names(options->types, "type", types, error) &&
           patterns_check(options->patterns, names, error) &&
           (options->survey.cases.count || FAIL(error, STATUS_BAD_INPUT, "no case passes all the filters"));
}

static bool choose_isas(struct text_list isas, struct kernel_survey *survey, struct error *error) {
    for (int index = 0; index < MAX(isas.count, 1); index++) {
        const struct kernels *kernels = kernels_select(isas.count ? isas.values[index] : NULL, error);
        if (!kernels) return false;
        bool is_new = true;
        FOR_EACH (table, survey->tables) is_new &= *table != kernels;
        if (is_new) LIST_ADD(survey->tables, kernels);
    }
    return true;
}

static bool check_any_ran(const struct cases *cases, struct error *error) {
    return cases_count(cases, CASE_SKIPPED) < cases->results.count ||
           FAIL(error, STATUS_UNABLE, "every case was skipped: %s", cases->results.values->reason);
}

bool kernels_command(int argc, char **argv, struct error *error) {
    struct kernels_options options = {.survey = {.threads = 1, .repetitions = 15}};
    if (!read_options(argc, argv, &options, error) || !choose_cases(&options, error) ||
        !choose_isas(options.isas, &options.survey, error))
        return false;
    if (options.lists) {
        FOR_EACH (entry, options.survey.cases) puts(entry->name);
        return true;
    }
    struct record *record = recorder_open(&options.recorder, RECORD_KERNELS, argc, argv);
    return recorder_begin(&options.recorder, error) && kernel_survey_run(&options.survey, record, error) &&
           check_any_ran(record->cases, error) && cases_deliver(&options.recorder, &options.files, error);
}
