#include <stdlib.h>

#include "common/output_file.h"
#include "harness/commands.h"
#include "harness/cpu_options.h"
#include "harness/fit_inputs.h"
#include "harness/shared_options.h"
#include "reports/prediction_tables.h"
#include "results/fit.h"
#include "results/record.h"

struct fit_options {
    struct text_list fitted, checked;
    const char *machine, *cpus, *out;
    bool json, in_full;
};

static bool add_each(struct fit_inputs *inputs, struct text_list paths, bool is_check, struct error *error) {
    for (int index = 0; index < paths.count; index++) {
        int before = inputs->speeds_read;
        size_t unused_before = json_array_size(inputs->unused);
        if (!fit_inputs_add(inputs, paths.values[index], is_check, error)) return false;
        const char *reason = field_text(json_array_get(inputs->unused, unused_before), "reason");
        if (inputs->speeds_read == before)
            return FAIL(error, STATUS_BAD_INPUT, "%s has no speed that can be used%s%s", paths.values[index],
                        *reason ? "; the first: " : "", reason);
    }
    return true;
}

// The parameters have three digits, and a file that is kept under version control should show no more.
static bool save(const json_t *fitted, const struct fit_options *options, struct error *error) {
    struct text_list inputs = {0};
    for (int index = 0; index < options->fitted.count; index++)
        text_list_add(&inputs, options->fitted.values[index]);
    for (int index = 0; index < options->checked.count; index++)
        text_list_add(&inputs, options->checked.values[index]);
    if (options->cpus) text_list_add(&inputs, options->cpus);
    text_list_add(&inputs, options->machine);
    text_list_add(&inputs, NULL);
    struct output_file file;
    if (!output_file_open(&file, options->out, inputs.values, error)) return false;
    json_dumpf(fitted, file.stream, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
    fputc('\n', file.stream);
    return output_file_close(&file, true, error);
}

static bool fit(struct fit_inputs *inputs, const struct fit_options *options, struct error *error) {
    if (!fit_inputs_add(inputs, NULL, false, error) || !add_each(inputs, options->fitted, false, error) ||
        !add_each(inputs, options->checked, true, error))
        return false;
    json_t *record = fit_observations(inputs->observations, fitted_built_in());
    bool saved = !options->out || save(record, options, error);
    json_object_update_new(record, observations_describe(inputs->observations));
    json_object_set(record, "unused", inputs->unused);
    if (saved && options->json)
        record_print(record, stdout);
    else if (saved)
        fit_write(record, options->in_full, stdout);
    json_decref(record);
    return saved;
}

bool fit_command(int argc, char **argv, struct error *error) {
    struct fit_options options = {0};
    // clang-format off
    const struct option_row rows[] = {
        {"check", 0, "FILE", "Predict these runs too, without fitting to them", parse_text_list, .destination = &options.checked},
        {"machine", 0, "FILE", "The probe for all run records (for each, the last before it in its folder)", parse_text, .destination = &options.machine},
        cpus_option(&options.cpus),
        {"rows", 0, NULL, "Show every speed with its error, and what was not used", parse_flag, .destination = &options.in_full},
        {"out", 0, "FILE", "Save the parameters, for `predict --fitted`", parse_text, .destination = &options.out},
        json_option(&options.json),
        {0},
    };
    // clang-format on
    const struct usage usage = {
        .summary =
            "Fits each engine's parameters to the built-in published runs and to any FILE: a CSV of more, a run record "
            "or a folder of them. Shows the error on machines left out of the fit.",
        .examples =
            "  moebench fit\n  moebench fit --check my-runs.csv --rows\n  moebench fit results --machine probe.json --out mine.json",
        .rows = rows,
        .operand_names = "[FILE...]",
        .operands = &options.fitted};
    if (!options_parse(argc, argv, &usage, error)) return false;
    struct hardware probed;
    json_t *cpus = cpus_load(options.cpus, error),
           *probe = cpus && options.machine ? probe_load(options.machine, &probed, error) : NULL;
    struct fit_inputs inputs = {cpus, probe ? &probed : NULL, .probes = json_array(), .unused = json_array()};
    bool done = cpus && (probe || !options.machine) && fit(&inputs, &options, error);
    free(inputs.observations.values);
    json_decref(inputs.unused);
    json_decref(inputs.probes);
    json_decref(probe);
    json_decref(cpus);
    return done;
}
