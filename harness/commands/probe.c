#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/memory.h"
#include "harness/commands.h"
#include "harness/cpu_options.h"
#include "harness/run/journal.h"
#include "harness/shared_options.h"
#include "probes/cpu_catalogue.h"
#include "probes/machine.h"
#include "probes/settings.h"
#include "probes/survey.h"
#include "reports/probe_tables.h"
#include "results/acceptance.h"
#include "results/record.h"
#include "runtime/runtime.h"

struct probe_options {
    struct int_list threads;
    enum placement_policy policy;
    const char *expect, *cpus, *saved;
    struct order order;
    struct journal journal;
    bool json;
};

static void announce(const char *step) { fprintf(stderr, "measuring %s\n", step); }

// 1, 2, 4, 6, 8, 12, 16, 24...
static bool is_default_count(int threads) {
    int odd_part = threads >> __builtin_ctz(threads);
    return odd_part == 1 || (odd_part == 3 && threads > 3);
}

static bool measure_on(const struct topology *topology, const struct probe_options *options, json_t *record,
                       struct error *error) {
    struct limits limits = limits_read(THIS_MACHINE);
    int cores = limits_usable_cpus(&limits, topology->core_count), count = 0;
    if (!topology->is_this_machine)
        return FAIL(error, STATUS_UNABLE, "a simulated topology has no ceilings to measure");
    if (int_list_max(options->threads) > cores)
        return FAIL(error, STATUS_UNABLE, "-t: %d threads need as many cores, and this process may use %d",
                    int_list_max(options->threads), cores);
    json_object_set_new(record, "machine", machine_describe(topology, THIS_MACHINE));
    json_object_set_new(record, "settings", settings_describe(topology, THIS_MACHINE));
    json_object_set_new(record, "placement", json_string(placement_policy_names[options->policy]));

    int *counts = allocate(cores, sizeof *counts);
    for (int threads = 1; threads <= cores; threads++)
        if ((options->threads.count ? int_list_has(options->threads, threads) : is_default_count(threads)) ||
            (threads == cores &&
             (options->expect || !options->threads.count))) // an acceptance needs every core
            counts[count++] = threads;
    bool measured =
        survey_measure(&(struct survey){topology, options->policy, counts, count, announce}, record, error);
    free(counts);
    return measured;
}

static bool measure(const struct probe_options *options, json_t *record, struct error *error) {
    struct topology *topology = topology_open(error);
    bool measured = topology && measure_on(topology, options, record, error);
    topology_close(topology);
    return measured;
}

static bool load_saved(const char *path, struct journal *journal, struct error *error) {
    json_t *record = record_load(path, error);
    if (!record) return false;
    if (journal->host) json_object_set(record, "host", field_at(journal->record, "host"));
    json_decref(journal->record);
    journal->record = record;
    return (field_equals(record, "kind", "probe") && field_number(record, "best_read_gbs") > 0) ||
           FAIL(error, STATUS_BAD_INPUT, "%s is not a record of `moebench probe`", path);
}

static void judge(json_t *record, const json_t *catalogue, struct order order) {
    const json_t *machine = field_at(record, "machine");
    if (!order.sockets) order.sockets = (int)fmin(fmax(1, field_number(machine, "sockets")), MAX_THREADS);
    json_object_del(record, "acceptance");
    if (order.cpu) {
        order.cpu_matches = cpu_matches(order.cpu, machine);
        json_object_set_new(record, "acceptance", acceptance_judge(record, order));
    } else
        order.cpu = cpu_catalogue_recognise(catalogue, machine);
    json_object_set_new(record, "theoretical", theoretical_describe(record, order));
}

static void write_tables(const json_t *record, FILE *file) {
    probe_tables_write(record, TABLE_TERMINAL, file);
}

static bool accepted(const json_t *record, struct error *error) {
    char findings[sizeof error->message] = "";
    size_t index;
    json_t *check;
    json_array_foreach (field_at(record, "acceptance.checks"), index, check) {
        size_t length = strlen(findings);
        if (json_is_false(field_at(check, "passed")))
            snprintf(findings + length, sizeof findings - length, "%s%s", length ? "; " : "",
                     field_text(check, "finding"));
    }
    return !*findings || FAIL(error, STATUS_FAILED, "not accepted as %s: %s",
                              field_text(record, "acceptance.cpu"), findings);
}

static bool find_order(struct probe_options *options, const json_t *catalogue, struct error *error) {
    struct order *order = &options->order;
    if (!options->expect)
        return !(order->sockets || order->channels || order->mts) ||
               FAIL(error, STATUS_BAD_INPUT, "--sockets, --channels and --mts need --expect CPU");
    order->cpu = cpu_catalogue_find(catalogue, options->expect, error);
    if (!order->cpu) return false;
    if (order->channels > field_number(order->cpu, "channels"))
        return FAIL(error, STATUS_BAD_INPUT, "--channels is for one socket, and the %s has %.0f",
                    options->expect, field_number(order->cpu, "channels"));
    return !isnan(order_peak_gbs(*order)) ||
           FAIL(error, STATUS_BAD_INPUT,
                "the catalogue does not give the memory of %s; give --channels and --mts", options->expect);
}

static bool probe(struct probe_options *options, const json_t *catalogue, struct error *error) {
    if (!find_order(options, catalogue, error)) return false;
    options_exit_if_only_checking();
    struct journal *journal = &options->journal;
    if ((journal->out || !options->saved) && !journal_begin(journal, error)) return false;
    if (!(options->saved ? load_saved(options->saved, journal, error)
                         : measure(options, journal->record, error)))
        return false;
    judge(journal->record, catalogue, options->order);
    return journal_finish(journal, options->json, error) && accepted(journal->record, error);
}

bool probe_command(int argc, char **argv, struct error *error) {
    struct probe_options options = {.journal.write_text = write_tables};
    const struct option_row rows[] = {
        thread_list_option(&options.threads),
        placement_option(&options.policy),
        {"expect", 0, "CPU", "Accept or reject the machine as this catalogue CPU", parse_text,
         .destination = &options.expect},
        sockets_option(&options.order.sockets),
        {"channels", 0, "N", "Memory channels ordered, for one socket (all)", parse_int,
         &options.order.channels, .least = 1, .most = 64},
        {"mts", 0, "N", "Memory speed ordered, in MT/s (the CPU's)", parse_int, &options.order.mts,
         .least = 800, .most = 50000},
        cpus_option(&options.cpus),
        {"machine", 0, "FILE", "Show or judge a saved probe, and measure nothing", parse_text,
         .destination = &options.saved},
        host_option(&options.journal.host),
        out_option(&options.journal.out),
        json_option(&options.json),
        {0},
    };
    const struct usage usage = {
        .summary = "Measures the machine's ceilings: bandwidth, caches, arithmetic and latencies.",
        .examples =
            "  moebench probe --out results\n  sudo moebench probe --expect epyc-9175f --channels 12 --mts 6400",
        .rows = rows,
        .checks_more = true};
    if (!options_parse(argc, argv, &usage, error)) return false;
    journal_open(&options.journal, "probe", NULL, argc, argv);
    json_t *catalogue = cpus_load(options.cpus, error);
    bool done = catalogue && probe(&options, catalogue, error);
    json_decref(catalogue);
    journal_close(&options.journal);
    return done;
}
