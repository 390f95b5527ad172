#include "harness/gate/gate.h"

#include <math.h>
#include <stdlib.h>

#include "common/memory.h"
#include "harness/gate/awake_clock.h"
#include "harness/gate/case_filter.h"
#include "harness/gate/rounds.h"
#include "harness/gate/worker.h"
#include "probes/machine.h"
#include "probes/settings.h"
#include "results/case_verdicts.h"
#include "results/fields.h"
#include "results/privacy.h"
#include "runtime/runtime.h"

enum { MOST_DEFAULT_THREADS = 8 };
enum { BUDGET_SECONDS = 55, LLAMA_BENCH_BUDGET_SECONDS = 300, WIDE_BUDGET_SECONDS = 900 };
enum { TIMEOUT_SECONDS = 30, OWN_MODEL_TIMEOUT_SECONDS = 600 };

// Returns the `start` request.
static json_t *describe_machine(const struct topology *topology, const struct gate_options *options,
                                json_t *record) {
    struct limits limits = limits_read(THIS_MACHINE);
    int threads = options->threads
                      ? options->threads
                      : MIN(limits_usable_cpus(&limits, topology->core_count), MOST_DEFAULT_THREADS);
    int layers = options->layers || options->model ? options->layers : GATE_LAYERS;
    const char *model = options->model ? options->model : GATE_MODEL;
    json_object_update_new(record, json_pack("{so so s{si so si}}", "machine",
                                             machine_describe(topology, THIS_MACHINE), "settings",
                                             settings_describe(topology, THIS_MACHINE), "workload", "threads",
                                             threads, "model", json_without_paths(model), "layers", layers));
    return json_pack("{ss si so si so sI}", "do", "start", "threads", threads, "model",
                     json_text("%s", model), "layers", layers, "isa",
                     json_text("%s", options->isa ? options->isa : ""), "memory_bytes",
                     (json_int_t)(limits.budget_bytes / SIDE_COUNT));
}

// Only the head's own failure is STATUS_FAILED.
static bool open_sides(struct gate *gate, struct error *error) {
    for (int side = 0; side < SIDE_COUNT; side++) {
        if (side_open(&gate->sides[side], error)) continue;
        if (side == BASE && error->status == STATUS_FAILED) error->status = STATUS_BAD_INPUT;
        error_prefix(error, side_names[side]);
        return false;
    }
    if (gate->sides[BASE].is_llama_bench != gate->sides[HEAD].is_llama_bench)
        return FAIL(
            error, STATUS_BAD_INPUT,
            "one side is a llama-bench and the other a moebench; `moebench run --engine` compares those");
    return !gate->sides[BASE].is_llama_bench || !*field_text(gate->sides[BASE].settings, "isa") ||
           FAIL(error, STATUS_BAD_INPUT,
                "--isa is for builds of moebench: a llama-bench has its own kernels");
}

static bool is_chosen(const struct gate *gate, const struct gate_options *options, const char *name) {
    if (options->patterns.count) return case_matches(name, options->patterns);
    return options->takes_all || field_is_true(side_case(&gate->sides[BASE], name), "default") ||
           field_is_true(side_case(&gate->sides[HEAD], name), "default");
}

static bool choose_cases(struct gate *gate, const struct gate_options *options, struct error *error) {
    json_t *names = json_array();
    for (int side = 0; side < SIDE_COUNT; side++) {
        size_t index = 0;
        const json_t *offered = NULL;
        json_array_foreach (gate->sides[side].cases, index, offered) {
            struct gate_case entry = {field_text(offered, "name"), .per = field_text(offered, "per")};
            for (int other = 0; other < SIDE_COUNT; other++)
                entry.is_in[other] = side_case(&gate->sides[other], entry.name);
            if ((side == HEAD && entry.is_in[BASE]) || !is_chosen(gate, options, entry.name)) continue;
            entry.is_closed = !entry.is_in[HEAD];
            gate->cases = reallocate(gate->cases, gate->case_count + 1, sizeof entry);
            gate->cases[gate->case_count++] = entry;
            gate->rule.cases += gate_case_is_shared(&entry);
            json_array_append(names, field_at(offered, "name"));
        }
    }
    bool are_found = patterns_check(options->patterns, names, error);
    json_decref(names);
    return are_found &&
           (gate->rule.cases || FAIL(error, STATUS_BAD_INPUT, "the two builds share none of the cases"));
}

static json_t *slowest_operator(const struct gate_case *entry) {
    const char *name = NULL;
    double most = 0;
    for (int kind = 0; kind < OPERATOR_COUNT; kind++) {
        double added = samples_quantile(entry->added[kind], 0.5);
        if (!(added > most)) continue;
        most = added;
        name = operator_names[kind];
    }
    return name ? json_pack("{ss sf}", "name", name, "added_percent", 100 * most) : NULL;
}

static void describe_rounds(const struct gate *gate, const struct gate_case *entry, json_t *described) {
    struct change change = rounds_change(entry->changes, gate_case_rule(gate, entry));
    json_t *ratios = json_array();
    for (int round = 0; round < entry->changes.count; round++)
        json_array_append_new(ratios, json_real(exp(entry->changes.values[round])));
    json_object_update_new(described, change_describe(change));
    json_object_set_new(field_at(described, "time_ratio"), "samples", ratios);
    json_object_update_new(
        described, json_pack("{si si so*}", "rounds", entry->changes.count, "pairs", entry->pairs, "operator",
                             change.verdict == CHANGE_SLOWER ? slowest_operator(entry) : NULL));
    for (int side = 0; side < SIDE_COUNT; side++) {
        struct samples seconds = entry->seconds[side];
        json_object_set_new(
            described, side == BASE ? "base_seconds" : "head_seconds",
            samples_describe(seconds, samples_run_noise(seconds, RUN_NOISE_PERCENT / 100), "measured"));
    }
}

static json_t *case_describe(const struct gate *gate, const struct gate_case *entry) {
    json_t *described =
        json_pack("{ss ss ss}", "name", entry->name, "per", entry->per, "verdict", "inconclusive");
    if (entry->changes.count) describe_rounds(gate, entry, described);
    if (entry->fault.status)
        case_set_verdict(described, entry->fault.status == STATUS_FAILED ? "failed" : "inconclusive",
                         entry->fault.message);
    else if (!gate_case_is_shared(entry))
        case_set_verdict(described, entry->is_in[BASE] ? "base_only" : "head_only", NULL);
    return described;
}

static void describe(const struct gate *gate, const struct gate_options *options, json_t *record) {
    json_t *cases = json_array();
    for (int index = 0; index < gate->case_count; index++)
        json_array_append_new(cases, case_describe(gate, &gate->cases[index]));
    for (int side = 0; side < SIDE_COUNT; side++)
        json_object_set_new(
            record, side_names[side],
            gate->sides[side].description
                ? json_incref(gate->sides[side].description)
                : json_pack("{so}", "program", json_without_paths(gate->sides[side].program)));
    json_object_set_new(record, "model_resolution_percent", json_real(100 * expm1(gate->model_resolution)));
    json_object_update_new(record,
                           json_pack("{sI sf sf sf sf si so}", "seed", (json_int_t)gate->seed,
                                     "margin_percent", options->margin_percent, "resolution_percent",
                                     options->resolution_percent, "budget_seconds", gate->budget_seconds,
                                     "seconds", gate_seconds(gate), "rounds", gate->rounds, "cases", cases));
}

static void describe_failed_start(json_t *record, const char *reason) {
    json_t *entry = json_pack("{ss}", "name", "start");
    case_set_verdict(entry, "failed", reason);
    json_array_append_new(field_at(record, "cases"), entry);
}

static void gate_free(struct gate *gate) {
    for (struct gate_case *entry = gate->cases; entry < gate->cases + gate->case_count; entry++) {
        samples_free(&entry->changes);
        for (int side = 0; side < SIDE_COUNT; side++) samples_free(&entry->seconds[side]);
        for (int kind = 0; kind < OPERATOR_COUNT; kind++) samples_free(&entry->added[kind]);
    }
    free(gate->cases);
    for (int side = 0; side < SIDE_COUNT; side++) side_close(&gate->sides[side]);
    topology_close(gate->topology);
}

// A whole model's samples are long, and several times as noisy as a kernel's. A llama-bench has nothing else
// to spend its time on.
static void set_limits(struct gate *gate, const struct gate_options *options) {
    bool is_llama_bench = gate->sides[BASE].is_llama_bench;
    gate->budget_seconds = options->budget_seconds ? options->budget_seconds
                           : is_llama_bench        ? LLAMA_BENCH_BUDGET_SECONDS
                           : options->takes_all    ? WIDE_BUDGET_SECONDS
                                                   : BUDGET_SECONDS;
    double percent = options->model_resolution_percent;
    gate->model_resolution =
        log1p((percent ? percent : options->resolution_percent * (is_llama_bench ? 1 : 2)) / 100);
}

bool gate_run(const struct gate_options *options, json_t *record, struct error *error) {
    struct gate gate = {
        .topology = topology_open(error),
        .rule = {log1p(options->margin_percent / 100), log1p(options->resolution_percent / 100), 0},
        .started = awake_seconds(),
        .seed = options->seed ? (uint64_t)options->seed : 1 + (uint64_t)(1e9 * clock_seconds()) % INT32_MAX,
        .compares_outputs = !options->ignores_outputs,
    };
    if (!gate.topology) return false;
    json_t *settings = describe_machine(gate.topology, options, record);
    double timeout = options->model || options->layers ? OWN_MODEL_TIMEOUT_SECONDS : TIMEOUT_SECONDS;
    for (int side = 0; side < SIDE_COUNT; side++)
        gate.sides[side] = (struct side){options->programs[side], options->flags[side], settings,
                                         .link.timeout_seconds =
                                             options->timeout_seconds ? options->timeout_seconds : timeout};
    bool is_ready = open_sides(&gate, error) && choose_cases(&gate, options, error);
    bool has_verdict = is_ready || error->status == STATUS_FAILED;
    set_limits(&gate, options);
    if (is_ready) gate_run_rounds(&gate);
    if (has_verdict) {
        describe(&gate, options, record);
        if (!is_ready) describe_failed_start(record, error->message);
        record_set_verdict(record);
    }
    gate_free(&gate);
    json_decref(settings);
    return has_verdict;
}
