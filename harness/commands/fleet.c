#include <dirent.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <wordexp.h>

#include "analysis/evidence/evidence.h"
#include "analysis/fleet/fleet.h"
#include "common/process.h"
#include "engine/model/model.h"
#include "harness/cli/cli.h"
#include "harness/fleet/fleet.h"
#include "reports/fleet/fleet.h"

enum { MOST_MINUTES = 60 * 24 * 30 };

struct fleet_options {
    struct fleet_plan plan;
    struct recorder recorder;
    struct text_list paths, probe_flags, run_flags;
    const char *model;
    double tolerance_percent;
    bool probe_only;
};

// Splits as a shell does, but runs nothing.
static bool parse_words(const struct option_row *row, const char *text, struct error *error) {
    wordexp_t words;
    if (wordexp(text, &words, WRDE_NOCMD | WRDE_UNDEF) != 0)
        return FAIL(error, STATUS_BAD_INPUT, "cannot split '%s' into words; quote special characters", text);
    for (size_t index = 0; index < words.we_wordc; index++)
        text_list_add(row->destination, "%s", words.we_wordv[index]);
    wordfree(&words);
    return true;
}

// A mistyped flag is refused now, and not after a wait in the queue.
static bool check_command(const char *self, struct text_list command, struct error *error) {
    struct text_list arguments = {0};
    LIST_ADD(arguments, self);
    text_list_extend(&arguments, command);
    LIST_ADD(arguments, NULL);
    struct process_output output;
    struct process process = {arguments.values, .setting = CHECK_OPTIONS_SETTING "=1"};
    bool is_valid = process_run(process, &output, error);
    if (!is_valid && *output.err)
        error_set(error, STATUS_BAD_INPUT, "--%s-flags: %.*s", command.values[0],
                  (int)strcspn(output.err, "\n"), output.err);
    process_output_free(&output);
    return is_valid;
}

static bool check_model(const char *name, struct error *error) {
    struct model *model = model_open(name, 0, error);
    model_close(model);
    return model != NULL;
}

static bool measure(struct fleet_options *options, struct error *error) {
    struct fleet_plan *plan = &options->plan;
    if (options->paths.count)
        return FAIL(error, STATUS_BAD_INPUT, "give either nodes to measure, or records to compare");
    if (!plan->out)
        return FAIL(error, STATUS_BAD_INPUT, "--out DIR is required: a folder that the nodes share");
    LIST_ADD(options->paths, plan->out);
    LIST_ADD(plan->probe, "probe");
    text_list_extend(&plan->probe, options->probe_flags);
    if (!options->probe_only) {
        const char *run[] = {"run", "-m", options->model};
        for (int index = 0; index < COUNT_OF(run); index++) LIST_ADD(plan->run, run[index]);
        text_list_extend(&plan->run, options->run_flags);
    }
    const char *self = realpath("/proc/self/exe", keep(PATH_MAX, 1));
    if (!self) return FAIL(error, STATUS_UNABLE, "cannot find this program's own file");
    if (!plan->program) plan->program = self;
    return check_command(self, plan->probe, error) &&
           (options->probe_only ||
            (check_command(self, plan->run, error) && check_model(options->model, error))) &&
           fleet_run_jobs(plan, error);
}

static bool is_folder(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

// It reads the folders directly inside too. A damaged file is passed over, and named in `unreadable`.
static void find_in(const char *folder, bool is_inner, struct records *found, struct text_list *unreadable) {
    struct text_list damaged = records_in_folder(folder, found);
    FOR_EACH (cause, damaged)
        text_list_add(unreadable, "%s%s%s", is_inner ? basename(folder) : "", is_inner ? ": " : "",
                      without_paths(*cause));
    struct dirent **entries = NULL;
    int count = is_inner ? 0 : scandir(folder, &entries, NULL, versionsort);
    for (int index = 0; index < count; index++) {
        const char *inner = kept_text("%s/%s", folder, entries[index]->d_name);
        if (entries[index]->d_name[0] != '.' && is_folder(inner)) find_in(inner, true, found, unreadable);
        free(entries[index]);
    }
    free(entries);
}

static bool analyse(struct text_list paths, struct record *record, struct error *error) {
    struct records found = {0}, of_nodes = {0};
    struct text_list *unreadable = &record->fleet->unreadable;
    FOR_EACH (path, paths)
        if (is_folder(*path))
            find_in(*path, false, &found, unreadable);
        else if (!records_find(*path, &found, error))
            return false;
    FOR_EACH (each, found)
        if (record_describes_node(*each)) LIST_ADD(of_nodes, *each);
    if (!of_nodes.count)
        return FAIL(error, STATUS_BAD_INPUT, "%s: holds no record of `probe` or `run`%s", paths.values[0],
                    unreadable->count ? kept_text("; %s", unreadable->values[0]) : "");
    if (!records_flag_ceilings(of_nodes, error)) return false;
    fleet_analyse(of_nodes, record);
    fleet_explain(record);
    return true;
}

static bool read_options(int argc, char **argv, struct fleet_options *options, struct error *error) {
    struct fleet_plan *plan = &options->plan;
    // clang-format off
    const struct option_row rows[] = {
        {"nodes", 'w', "LIST", "Slurm nodes to measure, such as node[01-20]", parse_text, .destination = &plan->nodes},
        {"partition", 'p', "NAME", "The nodes' partition; without --nodes, all of it",
         parse_text, .destination = &plan->partition},
        {"model", 'm', "MODEL", "For each node's sweep (default qwen3-30b-a3b:q4_k_m)",
         parse_model, .destination = &options->model},
        {"probe-only", 0, NULL, "Leave out the sweep", parse_flag, .destination = &options->probe_only},
        {"probe-flags", 0, "FLAGS", "More flags for each node's `moebench probe`",
         parse_words, &options->probe_flags, .repeats = true},
        {"run-flags", 0, "FLAGS", "More flags for each node's `moebench run`",
         parse_words, &options->run_flags, .repeats = true},
        {"sbatch-flags", 0, "FLAGS", "More flags for sbatch, such as an account or a reservation",
         parse_words, &plan->sbatch_flags, .repeats = true},
        {"program", 0, "PATH", "moebench on the nodes (default: the path of this one)",
         parse_text, .destination = &plan->program},
        {"time", 0, "MINUTES", "The longest that a job may run (default 60)",
         parse_real, &plan->job_minutes, .most = MOST_MINUTES},
        {"wait", 0, "MINUTES", "The longest that a job may stand in the queue (default 240)",
         parse_real, &plan->queue_minutes, .most = MOST_MINUTES},
        {"tolerance", 0, "PERCENT", "A node this much slower than the typical one is no outlier (default 5)",
         parse_real, &options->tolerance_percent, .most = 90},
        {"label", 0, "TEXT", "A name for the fleet", parse_text, .destination = &options->recorder.label},
        {"out", 0, "DIR", "Leave the records and report.html here; the nodes must share it",
         parse_text, .destination = &plan->out},
        json_option(&options->recorder.json),
        {0},
    };
    // clang-format on
    struct usage usage = {
        "Measures each node through Slurm, or reads records gathered any other way, and finds the slow node.",
        "  moebench fleet --nodes 'node[01-20]' --out /shared/rack3\n"
        "  moebench fleet -p new --probe-only --probe-flags '--expect epyc-9175f' --out /shared/rack3\n"
        "  moebench fleet records/",
        rows, "[RECORD_OR_DIR...]", .operands = &options->paths};
    return options_parse(argc, argv, &usage, error) &&
           (plan->nodes || plan->partition || options->paths.count ||
            FAIL(error, STATUS_BAD_INPUT, "give --nodes or --partition to measure, or a folder of records"));
}

bool fleet_command(int argc, char **argv, struct error *error) {
    struct fleet_options options = {.plan = {.job_minutes = 60, .queue_minutes = 240},
                                    .model = "qwen3-30b-a3b:q4_k_m",
                                    .tolerance_percent = 5};
    if (!read_options(argc, argv, &options, error)) return false;
    struct recorder *recorder = &options.recorder;
    recorder->out = options.plan.out;
    recorder->write_text = fleet_write_text;
    struct record *record = recorder_open(recorder, RECORD_FLEET, argc, argv);
    record->fleet = KEEP(((struct fleet){.tolerance_percent = options.tolerance_percent}));
    if (((options.plan.nodes || options.plan.partition) && !measure(&options, error)) ||
        !analyse(options.paths, record, error) || (recorder->out && !recorder_begin(recorder, error)) ||
        !recorder_finish(recorder, error))
        return false;
    // The table has said why.
    *error =
        (struct error){.status = record->fleet->verdict == FLEET_FAULTS ? STATUS_FAILED : STATUS_TOO_NOISY};
    return record->fleet->verdict == FLEET_EVEN;
}
