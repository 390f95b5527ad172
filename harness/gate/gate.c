// The gate's measurement. A round is a fresh process for each side, in which every open case gets a run of
// pairs of samples, each pair in a random order.
#include <unistd.h>

#include "analysis/regression/regression.h"
#include "common/process.h"
#include "harness/gate/internal.h"
#include "probes/machine/machine.h"
#include "results/statistics/statistics.h"

enum { MOST_DEFAULT_THREADS = 8 };
enum { BUDGET_SECONDS = 55, LLAMA_BENCH_BUDGET_SECONDS = 300, WIDE_BUDGET_SECONDS = 900 };
enum { TIMEOUT_SECONDS = 30, OWN_MODEL_TIMEOUT_SECONDS = 600 };

// A case is sampled for as long as it took to open, within these limits.
static const double LEAST_CASE_SECONDS = 0.05, MOST_CASE_SECONDS = 0.3;
enum { LEAST_PAIRS = 8 };
static const double LONGEST_WAIT_SECONDS = 1; // for that many pairs
enum { ROUNDS_ONCE_SLOWER = 15 };             // the gate has failed, and further rounds only add names
enum { MOST_ROUNDS = 1000 };
static const double FAIR_SHARE = 0.15; // of the budget, for one case

// A value for each pair, or each round's median of those.
struct paired_times {
    struct samples seconds[SIDE_COUNT];
    struct samples added[OPERATOR_COUNT]; // the operator's added time, over the base's whole
};

struct gate_case {
    struct offered_case of;
    bool is_in[SIDE_COUNT];
    bool is_checked, is_closed;
    int pairs;
    double spent_seconds;
    struct paired_times rounds;
    struct samples changes; // one for each round
    struct error fault;     // STATUS_FAILED fails the gate; another leaves it inconclusive
};

struct gate {
    const struct gate_options *options;
    struct cases *body; // the record's, which holds the limits, the seed and the count of rounds
    struct topology *topology;
    struct side sides[SIDE_COUNT];
    LIST(struct gate_case) cases;
    int shared_cases;
    struct paired_times pairs; // of the case at hand
    double started;
    uint64_t draws;
};

static bool is_shared(const struct gate_case *entry) { return entry->is_in[BASE] && entry->is_in[HEAD]; }
static double gate_seconds(const struct gate *gate) { return awake_seconds() - gate->started; }
static bool has_time(const struct gate *gate) { return gate_seconds(gate) < gate->body->budget_seconds; }
static int draw_side(struct gate *gate) { return (int)(random_at(gate->body->seed, gate->draws++) >> 63); }

static struct change_rule rule_for(const struct gate *gate, const struct gate_case *entry) {
    const struct cases *body = gate->body;
    double resolution =
        entry->of.per == PER_TOKEN ? body->model_resolution_percent : body->resolution_percent;
    return (struct change_rule){log1p(body->margin_percent / 100), log1p(resolution / 100),
                                gate->shared_cases};
}

// ---- One case in one round

// Only the head's failure is a regression. It replaces the base's, so that a broken base does not hide it.
static void close_with_fault(struct gate_case *entry, int side, const struct error *cause) {
    entry->is_closed = true;
    if (entry->fault.status == STATUS_FAILED) return;
    error_set(&entry->fault, side == HEAD && cause->status == STATUS_FAILED ? STATUS_FAILED : STATUS_UNABLE,
              "%s: %s", side_names[side], cause->message);
}

// A case of the head alone is still checked.
static void open_case(struct gate *gate, struct gate_case *entry) {
    struct worker_request request = {DO_OPEN, .name = entry->of.name, .check = !entry->is_checked};
    struct worker_reply replies[SIDE_COUNT] = {0};
    struct error error;
    for (int turn = 0, side = draw_side(gate); turn < SIDE_COUNT; turn++, side = !side)
        if (entry->is_in[side] && !side_ask(&gate->sides[side], request, &replies[side], &error))
            close_with_fault(entry, side, &error);
    entry->is_checked = true;
    entry->is_closed |= !is_shared(entry);
    if (entry->is_closed || gate->options->ignores_outputs) return;
    double distance = output_rows_distance(replies[HEAD].outputs, replies[BASE].outputs);
    error_set(&error, STATUS_FAILED, "wrong results: they differ from the base's by %.2g, over %g", distance,
              replies[BASE].tolerance);
    if (distance > replies[BASE].tolerance) close_with_fault(entry, HEAD, &error);
}

static bool take_pair(struct gate *gate, struct gate_case *entry) {
    struct worker_reply replies[SIDE_COUNT];
    for (int turn = 0, side = draw_side(gate); turn < SIDE_COUNT; turn++, side = !side) {
        struct error error;
        if (!side_ask(&gate->sides[side], (struct worker_request){.action = DO_SAMPLE}, &replies[side],
                      &error) ||
            !(replies[side].seconds > 0 || FAIL(&error, STATUS_FAILED, "it gave no time for a sample")))
            return close_with_fault(entry, side, &error), false;
        if (*replies[side].commit) gate->body->sides[side].build.commit = replies[side].commit;
    }
    for (int side = 0; side < SIDE_COUNT; side++) LIST_ADD(gate->pairs.seconds[side], replies[side].seconds);
    for (int kind = 0; kind < OPERATOR_COUNT; kind++) {
        double added = replies[HEAD].operators[kind] - replies[BASE].operators[kind];
        if (isfinite(added)) LIST_ADD(gate->pairs.added[kind], added / replies[BASE].seconds);
    }
    return true;
}

// Empties `pairs`.
static void add_median(struct samples *rounds, struct samples *pairs, bool counts) {
    if (counts && pairs->count) LIST_ADD(*rounds, samples_quantile(*pairs, 0.5));
    pairs->count = 0;
}

static void measure_case(struct gate *gate, struct gate_case *entry) {
    double start = gate_seconds(gate);
    open_case(gate, entry);
    double opened = gate_seconds(gate),
           end = opened + fmin(fmax(opened - start, LEAST_CASE_SECONDS), MOST_CASE_SECONDS);
    struct samples *seconds = gate->pairs.seconds;
    bool is_whole = false;
    // Each sample of a llama-bench is a process, so one pair is a round.
    while (!entry->is_closed && !is_whole && has_time(gate) && take_pair(gate, entry))
        is_whole = gate->sides[BASE].is_llama_bench ||
                   gate_seconds(gate) >= (seconds->count < LEAST_PAIRS ? opened + LONGEST_WAIT_SECONDS : end);
    if (is_whole) {
        LIST_ADD(entry->changes, pairs_change(seconds[BASE], seconds[HEAD]));
        entry->pairs += seconds->count;
        entry->is_closed = rounds_settle(entry->changes, rule_for(gate, entry));
    }
    entry->spent_seconds += gate_seconds(gate) - start;
    for (int side = 0; side < SIDE_COUNT; side++)
        add_median(&entry->rounds.seconds[side], &seconds[side], is_whole);
    for (int kind = 0; kind < OPERATOR_COUNT; kind++)
        add_median(&entry->rounds.added[kind], &gate->pairs.added[kind], is_whole);
}

// ---- Rounds, until every case is settled, the head has failed or the time is up

static bool renew_sides(struct gate *gate) {
    for (int turn = 0, side = draw_side(gate); turn < SIDE_COUNT; turn++, side = !side) {
        struct error error;
        if (side_renew(&gate->sides[side], &error)) continue;
        FOR_EACH (entry, gate->cases)
            if (!entry->is_closed) close_with_fault(entry, side, &error);
        return false;
    }
    return true;
}

// Every case's results are checked, however short the budget.
static bool is_due(const struct gate *gate, const struct gate_case *entry) {
    return !entry->is_closed && (has_time(gate) || !entry->is_checked);
}

// On overloaded cores a model's threads wait a time slice at every barrier, while kernels can still be
// judged. So a case that has had its share lets those go first that have not.
static bool gives_way(const struct gate *gate, const struct gate_case *entry) {
    double share = FAIR_SHARE * gate->body->budget_seconds;
    FOR_EACH (other, gate->cases)
        if (entry->spent_seconds > share && !other->is_closed && other->spent_seconds <= share) return true;
    return false;
}

static bool needs_round(const struct gate *gate) {
    int open = 0, slower = 0, failed = 0;
    FOR_EACH (entry, gate->cases) {
        open += is_due(gate, entry);
        failed += entry->fault.status == STATUS_FAILED;
        slower +=
            entry->is_closed && rounds_change(entry->changes, rule_for(gate, entry)).verdict == CASE_SLOWER;
    }
    bool goes_on = open && !failed && gate->body->rounds < (slower ? ROUNDS_ONCE_SLOWER : MOST_ROUNDS);
    if (isatty(STDERR_FILENO)) fputs("\r\033[K", stderr);
    if (isatty(STDERR_FILENO) && goes_on)
        fprintf(stderr, "Round %d: %d of %d cases open, %.0f of at most %g s", gate->body->rounds + 1, open,
                gate->cases.count, gate_seconds(gate), gate->body->budget_seconds);
    return goes_on;
}

// The gate shares the kernels' core, which then never idles between two samples: in a VM that takes a third
// or more off their noise. A worker that dies ends its round.
static void run_round(struct gate *gate) {
    struct placement one_core = placement_any(gate->topology, 1);
    topology_bind_thread(gate->topology, one_core.cpus->os_index, &(struct error){0});
    FOR_EACH (entry, gate->cases)
        if (is_due(gate, entry) && !gives_way(gate, entry) && gate->sides[BASE].child &&
            gate->sides[HEAD].child)
            measure_case(gate, entry);
    topology_bind_thread(gate->topology, -1, &(struct error){0}); // the next workers inherit it
    placement_free(&one_core);
}

// ---- From the options to the record

static void plan_sides(struct gate *gate) {
    const struct gate_options *options = gate->options;
    struct limits limits = limits_read(THIS_MACHINE);
    struct worker_request start = {
        DO_START,
        options->model ? options->model : GATE_MODEL,
        options->isa,
        .threads = options->threads
                       ? options->threads
                       : MIN(limits_usable_cpus(&limits, gate->topology->core_count), MOST_DEFAULT_THREADS),
        .layers = options->layers || options->model ? options->layers : GATE_LAYERS,
        .memory_bytes = (int64_t)(limits.budget_bytes / SIDE_COUNT),
        .lists = options->lists};
    gate->body->workload =
        (struct case_workload){start.threads, start.layers, .model = without_paths(start.model)};
    double timeout = options->timeout_seconds ? options->timeout_seconds
                     : options->model || options->layers || gate_has_lists(options)
                         ? OWN_MODEL_TIMEOUT_SECONDS
                         : TIMEOUT_SECONDS;
    for (int side = 0; side < SIDE_COUNT; side++)
        gate->sides[side] = (struct side){options->programs[side], options->flags[side], start, timeout,
                                          .facts = &gate->body->sides[side]};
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
    if (!gate->sides[BASE].is_llama_bench && gate_has_lists(gate->options))
        return FAIL(
            error, STATUS_BAD_INPUT,
            "-d, -p, -n and --parallel are for builds of llama-bench; --cases chooses among moebench's");
    return !gate->sides[BASE].is_llama_bench || text_is_empty(gate->options->isa) ||
           FAIL(error, STATUS_BAD_INPUT,
                "--isa is for builds of moebench: a llama-bench has its own kernels");
}

static bool choose_cases(struct gate *gate, struct error *error) {
    struct text_list names = {0}, patterns = gate->options->patterns;
    for (int side = 0; side < SIDE_COUNT; side++)
        FOR_EACH (offered, gate->sides[side].cases) {
            const struct offered_case *other = LIST_NAMED(gate->sides[!side].cases, offered->name);
            bool is_chosen = patterns.count ? case_matches(offered->name, patterns)
                                            : gate->options->takes_all || offered->is_default ||
                                                  (other && other->is_default);
            if (!is_chosen || (side == HEAD && other)) continue;
            LIST_ADD(gate->cases,
                     {*offered, {side == BASE, side == HEAD || other}, .is_closed = side == BASE && !other});
            LIST_ADD(names, offered->name);
            gate->shared_cases += other != NULL;
        }
    return patterns_check(patterns, names, error) &&
           (gate->shared_cases || FAIL(error, STATUS_BAD_INPUT, "the two builds share none of the cases"));
}

// A whole model's samples are long, and several times as noisy as a kernel's. A llama-bench has nothing else
// to spend its time on.
static void set_limits(struct cases *body, const struct gate_options *options, bool is_llama_bench) {
    body->seed = options->seed ? options->seed : 1 + (int)((uint64_t)(1e9 * clock_seconds()) % INT32_MAX);
    body->budget_seconds = options->budget_seconds ? options->budget_seconds
                           : is_llama_bench        ? LLAMA_BENCH_BUDGET_SECONDS
                           : options->takes_all    ? WIDE_BUDGET_SECONDS
                                                   : BUDGET_SECONDS;
    body->margin_percent = options->margin_percent;
    body->resolution_percent = options->resolution_percent;
    body->model_resolution_percent = options->model_resolution_percent
                                         ? options->model_resolution_percent
                                         : options->resolution_percent * (is_llama_bench ? 1 : 2);
}

static struct culprit *slowest_operator(const struct gate_case *entry) {
    struct culprit slowest = {0};
    for (enum operator_kind kind = 0; kind < OPERATOR_COUNT; kind++) {
        double percent = 100 * samples_quantile(entry->rounds.added[kind], 0.5);
        if (percent > slowest.added_percent) slowest = (struct culprit){kind, percent};
    }
    return slowest.added_percent ? KEEP(slowest) : NULL;
}

static struct case_result result_of(const struct gate *gate, const struct gate_case *entry) {
    struct case_result result = BLANK(case_result);
    result.name = entry->of.name;
    result.per = entry->of.per;
    result.verdict = is_shared(entry)     ? CASE_INCONCLUSIVE
                     : entry->is_in[BASE] ? CASE_BASE_ONLY
                                          : CASE_HEAD_ONLY;
    result.rounds = entry->changes.count;
    result.pairs = entry->pairs;
    if (result.rounds) {
        for (int side = 0; side < SIDE_COUNT; side++) {
            struct samples seconds = entry->rounds.seconds[side];
            result.side_seconds[side] = samples_estimate(
                seconds, samples_run_noise(seconds, RUN_NOISE_PERCENT / 100), SOURCE_MEASURED);
        }
        case_set_change(&result, rounds_change(entry->changes, rule_for(gate, entry)));
        FOR_EACH (change, entry->changes) LIST_ADD(result.time_ratio.samples, exp(*change));
        if (result.verdict == CASE_SLOWER) result.culprit = slowest_operator(entry);
    }
    if (!entry->fault.status) return result;
    result.verdict = entry->fault.status == STATUS_FAILED ? CASE_FAILED : CASE_INCONCLUSIVE;
    result.reason = without_paths(kept_text("%s", entry->fault.message));
    return result;
}

bool gate_run(const struct gate_options *options, struct record *record, struct error *error) {
    struct gate gate = {options, record->cases, topology_open(error), .started = awake_seconds()};
    if (!gate.topology) return false;
    record->machine = machine_read(gate.topology, THIS_MACHINE);
    record->settings = settings_read(gate.topology, THIS_MACHINE);
    plan_sides(&gate);
    bool is_ready = open_sides(&gate, error) && choose_cases(&gate, error);
    set_limits(gate.body, options, gate.sides[BASE].is_llama_bench);
    if (!is_ready) LIST_ADD(gate.cases, {.of.name = "start", .fault = *error});
    for (; is_ready && needs_round(&gate) && renew_sides(&gate); gate.body->rounds++) run_round(&gate);
    FOR_EACH (entry, gate.cases) LIST_ADD(gate.body->results, result_of(&gate, entry));
    gate.body->seconds = gate_seconds(&gate);
    for (int side = 0; side < SIDE_COUNT; side++) side_stop(&gate.sides[side]);
    topology_close(gate.topology);
    return is_ready || error->status == STATUS_FAILED;
}
