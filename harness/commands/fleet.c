#include <stdlib.h>
#include <string.h>
#include <wordexp.h>

#include "common/memory.h"
#include "common/process.h"
#include "engine/model/model.h"
#include "harness/commands.h"
#include "harness/fleet/jobs.h"
#include "harness/run/journal.h"
#include "harness/shared_options.h"
#include "reports/fleet.h"
#include "results/fleet.h"
#include "results/fleet_nodes.h"
#include "results/record.h"

enum { MOST_MINUTES = 60 * 24 * 30 };

struct fleet_options {
    struct fleet_plan plan;
    struct text_list paths;
    wordexp_t probe_flags, run_flags, sbatch_flags;
    const char *model, *label;
    double tolerance_percent;
    bool probe_only, json;
};

// Splits as a shell does, but runs nothing.
static bool parse_words(const struct option_row *row, const char *text, struct error *error) {
    wordexp_t *words = row->destination;
    return wordexp(text, words, WRDE_NOCMD | WRDE_UNDEF | (words->we_wordv ? WRDE_APPEND : 0)) == 0 ||
           FAIL(error, STATUS_BAD_INPUT, "cannot split '%s' into words; quote special characters", text);
}

static void add_words(struct text_list *list, const wordexp_t *words) {
    for (size_t index = 0; index < words->we_wordc; index++) text_list_add(list, words->we_wordv[index]);
}

// A mistyped flag is refused now, and not after a wait in the queue.
static bool check_command(const char *self, struct text_list command, struct error *error) {
    struct text_list arguments = {0};
    text_list_add(&arguments, self);
    for (int index = 0; index < command.count; index++) text_list_add(&arguments, command.values[index]);
    text_list_add(&arguments, NULL);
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
    text_list_add(&options->paths, plan->out);
    add_words(&plan->sbatch_flags, &options->sbatch_flags);
    text_list_add(&plan->probe, "probe");
    add_words(&plan->probe, &options->probe_flags);
    if (!options->probe_only) {
        const char *run[] = {"run", "-m", options->model};
        for (int index = 0; index < COUNT_OF(run); index++) text_list_add(&plan->run, run[index]);
        add_words(&plan->run, &options->run_flags);
    }
    char *self = realpath("/proc/self/exe", NULL);
    if (!self) return FAIL(error, STATUS_UNABLE, "cannot find this program's own file");
    if (!plan->program) plan->program = self;
    bool done = check_command(self, plan->probe, error) &&
                (options->probe_only ||
                 (check_command(self, plan->run, error) && check_model(options->model, error))) &&
                fleet_run_jobs(plan, error);
    free(self);
    return done;
}

static bool judge(const json_t *record, struct error *error) {
    if (field_equals(record, "fleet.verdict", "even")) return true;
    *error = (struct error){.status = field_equals(record, "fleet.verdict", "uneven") ? STATUS_TOO_NOISY
                                                                                      : STATUS_FAILED};
    return false; // the table has said why
}

static bool analyse(const struct fleet_options *options, struct journal *journal, struct error *error) {
    json_t *unreadable = json_array();
    json_t *nodes = fleet_gather(options->paths.values, options->paths.count, unreadable, error);
    if (nodes) fleet_analyse(journal->record, nodes, unreadable, options->tolerance_percent);
    json_decref(unreadable);
    if (!nodes) return false;
    json_decref(nodes);
    return (!journal->out || journal_begin(journal, error)) &&
           journal_finish(journal, options->json, error) && judge(journal->record, error);
}

static bool read_options(int argc, char **argv, struct fleet_options *options, struct error *error) {
    struct fleet_plan *plan = &options->plan;
    // clang-format off
    const struct option_row rows[] = {
        {"nodes", 'w', "LIST", "Slurm nodes to measure, such as node[01-20]", parse_text, .destination = &plan->nodes},
        {"partition", 'p', "NAME", "The nodes' partition; without --nodes, all of it",
         parse_text, .destination = &plan->partition},
        {"model", 'm', "MODEL", "For each node's sweep (default qwen3-30b-a3b:q4_k_m)",
         parse_text, .destination = &options->model},
        {"probe-only", 0, NULL, "Leave out the sweep", parse_flag, .destination = &options->probe_only},
        {"probe-flags", 0, "FLAGS", "More flags for each node's `moebench probe`",
         parse_words, .destination = &options->probe_flags},
        {"run-flags", 0, "FLAGS", "More flags for each node's `moebench run`",
         parse_words, .destination = &options->run_flags},
        {"sbatch-flags", 0, "FLAGS", "More flags for sbatch, such as an account or a reservation",
         parse_words, .destination = &options->sbatch_flags},
        {"program", 0, "PATH", "moebench on the nodes (default: the path of this one)",
         parse_text, .destination = &plan->program},
        {"time", 0, "MINUTES", "The longest that a job may run (default 60)",
         parse_real, &plan->job_minutes, .most = MOST_MINUTES},
        {"wait", 0, "MINUTES", "The longest that a job may stand in the queue (default 240)",
         parse_real, &plan->queue_minutes, .most = MOST_MINUTES},
        {"tolerance", 0, "PERCENT", "A node this much slower than the typical one is no outlier (default 5)",
         parse_real, &options->tolerance_percent, .most = 90},
        {"label", 0, "TEXT", "A name for the fleet", parse_text, .destination = &options->label},
        {"out", 0, "DIR", "Leave the records and report.html here; the nodes must share it",
         parse_text, .destination = &plan->out},
        json_option(&options->json),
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
    bool done = read_options(argc, argv, &options, error);
    struct journal journal = {.out = options.plan.out, .write_text = fleet_write_text};
    if (done) journal_open(&journal, "fleet", options.label, argc, argv);
    done = done && (!(options.plan.nodes || options.plan.partition) || measure(&options, error)) &&
           analyse(&options, &journal, error);
    journal_close(&journal);
    wordfree(&options.probe_flags);
    wordfree(&options.run_flags);
    wordfree(&options.sbatch_flags);
    return done;
}
