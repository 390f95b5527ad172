#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/folders.h"
#include "engine/model/model.h"
#include "harness/commands.h"
#include "harness/cpu_options.h"
#include "harness/predictor.h"
#include "harness/run/journal.h"
#include "harness/run/workload.h"
#include "harness/shared_options.h"
#include "probes/cpu_catalogue.h"
#include "reports/prediction_tables.h"
#include "reports/units.h"
#include "results/privacy.h"
#include "results/record.h"

enum { MAX_CELLS = 10000 };

static const char *const numa_names[] = {"on", "off"};

static const double NOTABLE_UNSTEADINESS = 0.1;

struct predict_options {
    const char *model, *cpu, *machine, *cpus, *fitted, *out;
    struct fit_out fit_out;
    enum engine_kind engine;
    struct int_list threads, depths, tokens[PHASE_COUNT], parallel, kv;
    int layers, batch, numa;
    double weight_gb;
    bool json, lists;
    struct journal journal; // starts the record
};

struct task {
    const struct predict_options *options;
    struct subject subject;
    struct hardware hardware;
    json_t *fitted;
};

static void note_once(json_t *record, json_t *text) {
    json_t *notes = field_at(record, "notes");
    for (size_t index = 0; index < json_array_size(notes); index++)
        if (json_equal(json_array_get(notes, index), text)) {
            json_decref(text);
            return;
        }
    json_array_append_new(notes, text);
}

static void add_cell(const struct task *task, struct query query, json_t *record) {
    const struct hardware *hardware = &task->hardware;
    const struct model *model = task->subject.model;
    query = query_with_defaults(query, hardware);
    struct demand demand = subject_demand(&task->subject, query);
    struct prediction prediction = prediction_make(&demand, hardware, query, task->fitted);
    struct operator_work total = work_total(&demand.work);
    json_t *cell =
        point_describe((struct point){query.phase, query.tokens, query.threads, query.depth, query.sequences,
                                      query.kv, .smt = query.threads > hardware->cores});
    json_t *shares = json_object();
    for (int resource = 0; resource < RESOURCE_COUNT; resource++)
        json_object_set_new(shares, resource_names[resource], json_real(prediction.shares[resource]));
    // clang-format off
    json_object_update_new(cell, json_pack("{si si ss ss s{sf sf sf s[] ss sf} sf ss so sf s{sf sf} sb ss*}",
        "cores", MIN(query.threads, hardware->cores),
        "contender", 0,
        "engine", engine_kind_names[query.engine],
        "status", "ok",
        "tok_s", "median", prediction.tok_s, "low", prediction.low, "high", prediction.high, "samples",
                 "source", "modelled", "coverage", PREDICTION_COVERAGE,
        "tok_s_per_sequence", prediction.tok_s / query.sequences,
        "bound", resource_names[prediction.bound],
        "time_shares", shares,
        "effective_gbs", total.bytes / demand.tokens * prediction.tok_s / 1e9,
        "work", "bytes_per_token", total.bytes / demand.tokens,
                "operations_per_token", operations_of(total) / demand.tokens,
        "extrapolated", prediction.extrapolation != NULL,
        "extrapolation", prediction.extrapolation));
    // clang-format on
    json_array_append_new(field_at(record, "cells"), cell);

    if (prediction.extrapolation)
        note_once(record, json_text("Extrapolated, with a wider range: %s.", prediction.extrapolation));
    if (query.depth + query.tokens > model->hparams.trained_context)
        note_once(record, json_text("The model was trained on contexts of up to %s.",
                                    count_text(model->hparams.trained_context).text));
    double bytes = task->subject.weight_bytes +
                   query.sequences * (double)model_kv_bytes(model, query.kv, query.depth + query.tokens);
    json_object_set_new(field_at(record, "model"), "whole_bytes",
                        json_real(fmax(bytes, field_number(record, "model.whole_bytes"))));
}

// An empty list is one default, which is 0.
static int choices(struct int_list list) { return MAX(1, list.count); }
static int take_choice(struct int_list list, int *index) {
    int choice = *index % choices(list);
    *index /= choices(list);
    return list.count ? list.values[choice] : 0;
}

static bool add_cells(const struct task *task, json_t *record, struct error *error) {
    const struct predict_options *options = task->options;
    double places = (double)choices(options->threads) * choices(options->depths) *
                    choices(options->parallel) * choices(options->kv);
    if (places * (choices(options->tokens[PHASE_PREFILL]) + choices(options->tokens[PHASE_DECODE])) >
        MAX_CELLS)
        return FAIL(error, STATUS_BAD_INPUT, "the lists make more than %d cells", MAX_CELLS);
    if (int_list_max(options->threads) > task->hardware.most_threads)
        return FAIL(error, STATUS_BAD_INPUT, "-t: %d threads, but %s has %d", int_list_max(options->threads),
                    task->hardware.name, task->hardware.most_threads);
    for (int phase = 0; phase < PHASE_COUNT; phase++)
        for (int index = 0; index < places * choices(options->tokens[phase]); index++) {
            struct query query = {options->engine, phase, .batch = options->batch,
                                  .ignores_numa = options->numa};
            int rest = index;
            query.threads = take_choice(options->threads, &rest);
            query.sequences = take_choice(options->parallel, &rest);
            query.depth = take_choice(options->depths, &rest);
            query.kv = take_choice(options->kv, &rest);
            query.tokens = take_choice(options->tokens[phase], &rest);
            if (!query.tokens && options->tokens[phase].count) continue;
            // As in `run`, a prompt is one sequence's.
            if (phase == PHASE_PREFILL && options->parallel.count &&
                query.sequences != options->parallel.values[0])
                continue;
            if (phase == PHASE_PREFILL) query.sequences = 1;
            add_cell(task, query, record);
        }
    return json_array_size(field_at(record, "cells")) ||
           FAIL(error, STATUS_BAD_INPUT, "-p 0 and -n 0 leave nothing to predict");
}

static void add_notes(const struct task *task, json_t *record) {
    double needed = field_number(record, "model.whole_bytes"),
           memory = field_number(task->hardware.probe, "machine.memory_bytes");
    json_object_set_new(field_at(record, "model"), "fits_in_memory",
                        isnan(memory) ? json_null() : json_boolean(needed <= memory));
    if (needed > memory)
        note_once(
            record,
            json_text(
                "It does not fit: it needs %s, and the machine has %s. The speeds assume enough memory.",
                bytes_text(needed).text, bytes_text(memory).text));
    else if (isnan(memory))
        note_once(record,
                  json_text("The weights and the KV cache need %s of memory.", bytes_text(needed).text));
    if (task->hardware.mts > cpu_most_mts(task->hardware.cpu))
        note_once(
            record,
            json_text("This CPU runs its memory at %g MT/s at most, whatever the modules are rated for.",
                      cpu_most_mts(task->hardware.cpu)));
    double unsteadiness = hardware_round_time(&task->hardware, 0, ROUND_SLOWEST) /
                              hardware_round_time(&task->hardware, 0, ROUND_FASTEST) -
                          1;
    if (unsteadiness > NOTABLE_UNSTEADINESS)
        note_once(record,
                  json_text("The machine is not steady: its bandwidth fell by %.0f%% during the probe. The "
                            "speeds are those of the middle round, and the ranges reach to the others.",
                            100 - 100 / (1 + unsteadiness)));
    if (task->subject.expert_scale != 1 && !task->options->weight_gb)
        note_once(
            record,
            json_text("The size is that of a usual file of this quantisation; --weight-gb gives yours."));
    const char *caveat = engine_caveat(engine_kind_names[task->options->engine],
                                       vendor_names[task->hardware.vendor], task->subject.name);
    if (caveat) note_once(record, json_string(caveat));
    if (task->hardware.sockets > 1 && !task->options->numa && task->options->engine != ENGINE_MOEBENCH)
        note_once(
            record,
            json_text(
                "Memory is taken to be placed for the sockets, as by --numa distribute on a cold page cache; "
                "--numa off predicts a run without that."));
}

static bool predict_all(const struct task *task, struct error *error) {
    const struct predict_options *options = task->options;
    const struct model *model = task->subject.model;
    const char *engine = engine_kind_names[options->engine];
    json_t *record = options->journal.record;
    json_t *described =
        json_pack("{so ss si si sb sf}", "name", json_without_paths(task->subject.name), "architecture",
                  model->hparams.architecture->name, "layers", model->full_layers, "layers_run",
                  model->hparams.layers, "folded", false, "weight_bytes", task->subject.weight_bytes);
    json_object_update_new(record, json_pack("{sb so ss sO s[{ss so s{ss}}] s[] s[]}", "complete", true,
                                             "machine", hardware_describe(&task->hardware), "engine", engine,
                                             "model", described, "contenders", "label", engine, "model",
                                             described, "engine", "name", engine, "cells", "notes"));
    bool done = add_cells(task, record, error);
    if (done) add_notes(task, record);
    if (done && options->out) {
        char *path =
            folder_prepare(options->out, error) ? record_save_new(record, options->out, error) : NULL;
        done = path != NULL;
        if (done) fprintf(stderr, "saved %s\n", path);
        free(path);
    }
    if (done && options->json)
        record_print(record, stdout);
    else if (done)
        prediction_write(record, stdout);
    return done;
}

static bool load_fitted(struct task *task, struct error *error) {
    const char *path = task->options->fitted;
    if (!path) return true;
    task->fitted = record_load(path, error);
    return task->fitted && (field_equals(task->fitted, "kind", "fit") ||
                            FAIL(error, STATUS_BAD_INPUT, "%s is not a file of `moebench fit --out`", path));
}

static bool check_options(const struct predict_options *options, struct error *error) {
    struct fit_out fit_out = options->fit_out;
    if (!options->model) return FAIL(error, STATUS_BAD_INPUT, "--model MODEL is required");
    if (!options->cpu == !options->machine)
        return FAIL(error, STATUS_BAD_INPUT, "give either --cpu NAME (see --list) or --machine PROBE.json");
    return options->cpu ||
           !(fit_out.sockets || fit_out.channels || fit_out.mts || fit_out.cores || fit_out.read_gbs) ||
           FAIL(
               error, STATUS_BAD_INPUT,
               "--sockets, --channels, --mts, --cores and --read-gbs describe a --cpu, not a probed machine");
}

static bool predict_with(const struct predict_options *options, const json_t *cpus, struct error *error) {
    struct task task = {.options = options};
    json_t *probe = options->machine ? probe_load(options->machine, &task.hardware, error) : NULL;
    const json_t *cpu = options->cpu ? cpu_catalogue_find(cpus, options->cpu, error) : NULL;
    bool done =
        (probe || (cpu && hardware_from_cpu(cpu, options->fit_out, &task.hardware, error))) &&
        load_fitted(&task, error) &&
        subject_open(&task.subject, options->model, options->layers, 1e9 * options->weight_gb, error) &&
        predict_all(&task, error);
    subject_close(&task.subject);
    json_decref(task.fitted);
    json_decref(probe);
    return done;
}

bool predict_command(int argc, char **argv, struct error *error) {
    struct predict_options options = {0};
    struct option_row model = model_option(&options.model);
    model.required = false;
    // clang-format off
    const struct option_row rows[] = {
        model,
        {"cpu", 0, "NAME", "A CPU of the catalogue, such as epyc-9175f", parse_text, .destination = &options.cpu},
        sockets_option(&options.fit_out.sockets),
        channels_option(&options.fit_out.channels),
        mts_option(&options.fit_out.mts),
        {"cores", 0, "N", "The cores of a guest that has part of the machine",
         parse_int, &options.fit_out.cores, .least = 1, .most = MAX_THREADS},
        {"read-gbs", 0, "GB/S", "The read bandwidth, where it has been measured",
         parse_real, &options.fit_out.read_gbs, .least = 1, .most = 100000},
        {"machine", 0, "FILE", "A record of `moebench probe`, in place of --cpu",
         parse_text, .destination = &options.machine},
        {"engine", 0, "NAME", "moebench (default), llama.cpp, ik_llama.cpp or sglang",
         parse_choice, &options.engine, .choices = engine_kind_names, .choice_count = ENGINE_KIND_COUNT},
        {"numa", 0, "on|off", "Whether the engine is told to place memory for the sockets (on)",
         parse_choice, &options.numa, .choices = numa_names, .choice_count = COUNT_OF(numa_names)},
        thread_list_option(&options.threads),
        {"depth", 'd', "LIST", "Tokens already in the context (0)",
         parse_int_list, &options.depths, .most = MAX_TOKENS, .aliases = {"n-depth"}},
        {"n-prompt", 'p', "LIST", "Tokens of a prefill (512); 0 skips it",
         parse_int_list, &options.tokens[PHASE_PREFILL], .most = MAX_TOKENS},
        {"n-gen", 'n', "LIST", "Tokens of a decode (128); 0 skips it",
         parse_int_list, &options.tokens[PHASE_DECODE], .most = MAX_TOKENS},
        {"parallel", 0, "LIST", "Sequences decoded together (1)",
         parse_int_list, &options.parallel, .least = 1, .most = MAX_SEQUENCES},
        {"kv", 0, "LIST", "KV cache types: f16 (default), q8_0; also -ctk, -ctv",
         parse_choice_list, &options.kv, .choices = kv_type_names, .choice_count = KV_TYPE_COUNT,
         .aliases = {"ctk", "ctv", "cache-type-k", "cache-type-v"}},
        batch_option(&options.batch),
        layers_option(&options.layers),
        {"weight-gb", 0, "GB", "The size of your file, for a quantisation that varies",
         parse_real, &options.weight_gb, .least = 0, .most = 100000},
        {"fitted", 0, "FILE", "Parameters from `moebench fit --out`", parse_text, .destination = &options.fitted},
        cpus_option(&options.cpus),
        {"list", 0, NULL, "List the catalogue's CPUs", parse_flag, .destination = &options.lists},
        {"out", 0, "DIR", "Save the record there", parse_text, .destination = &options.out},
        json_option(&options.json),
        {0},
    };
    // clang-format on
    const struct usage usage = {
        .summary =
            "Predicts prefill and decode speeds, with a range and what limits them, without running the model.",
        .examples = "  moebench predict -m kimi-k2.5:q4_k_s --cpu epyc-9175f --engine llama.cpp -d 0,16k\n"
                    "  moebench predict -m qwen3-235b-a22b:q6_k --machine probe.json --parallel 1,8",
        .rows = rows};
    if (!options_parse(argc, argv, &usage, error) || !(options.lists || check_options(&options, error)))
        return false;
    json_t *cpus = cpus_load(options.cpus, error);
    if (cpus && options.lists) cpus_write(cpus, stdout);
    journal_open(&options.journal, "predict", NULL, argc, argv);
    bool done = cpus && (options.lists || predict_with(&options, cpus, error));
    journal_close(&options.journal);
    json_decref(cpus);
    return done;
}
