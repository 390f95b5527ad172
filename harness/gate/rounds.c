#include "harness/gate/rounds.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

#include "harness/gate/awake_clock.h"
#include "harness/gate/outputs.h"
#include "results/fields.h"
#include "runtime/runtime.h"

// A case is sampled for as long as it took to open, within these limits.
static const double LEAST_CASE_SECONDS = 0.05, MOST_CASE_SECONDS = 0.3;
enum { LEAST_PAIRS = 8 };
static const double LONGEST_WAIT_SECONDS = 1; // for that many pairs
enum { ROUNDS_ONCE_SLOWER = 15 };             // the gate has failed, and further rounds only add names
enum { MOST_ROUNDS = 1000 };
static const double FAIR_SHARE = 0.15; // of the budget, for one case

double gate_seconds(const struct gate *gate) { return awake_seconds() - gate->started; }

struct change_rule gate_case_rule(const struct gate *gate, const struct gate_case *entry) {
    struct change_rule rule = gate->rule;
    if (!strcmp(entry->per, "token")) rule.resolution = gate->model_resolution;
    return rule;
}

static bool has_time(const struct gate *gate) { return gate_seconds(gate) < gate->budget_seconds; }
static int draw_side(struct gate *gate) { return (int)(random_at(gate->seed, gate->draws++) >> 63); }

// Only the head's failure is a regression. It replaces the base's, so that a broken base does not hide it.
static void close_with_fault(struct gate_case *entry, int side, const struct error *cause) {
    entry->is_closed = true;
    if (entry->fault.status == STATUS_FAILED) return;
    error_set(&entry->fault, side == HEAD && cause->status == STATUS_FAILED ? STATUS_FAILED : STATUS_UNABLE,
              "%s: %s", side_names[side], cause->message);
}

static json_t *ask(struct gate *gate, struct gate_case *entry, int side, json_t *request) {
    struct error error;
    json_t *reply = link_ask(&gate->sides[side].link, request, &error);
    if (!reply) close_with_fault(entry, side, &error);
    return reply;
}

static void compare_outputs(struct gate_case *entry, json_t *const *replies) {
    double tolerance = field_number(replies[BASE], "tolerance");
    double distance =
        outputs_distance(field_at(replies[HEAD], "outputs"), field_at(replies[BASE], "outputs"));
    struct error error;
    error_set(&error, STATUS_FAILED, "wrong results: they differ from the base's by %.2g, over %g", distance,
              tolerance);
    if (distance > tolerance) close_with_fault(entry, HEAD, &error);
}

// A case of the head alone is still checked.
static void open_case(struct gate *gate, struct gate_case *entry) {
    json_t *replies[SIDE_COUNT] = {0};
    for (int turn = 0, side = draw_side(gate); turn < SIDE_COUNT; turn++, side = !side)
        if (entry->is_in[side])
            replies[side] =
                ask(gate, entry, side,
                    json_pack("{ss ss sb}", "do", "open", "case", entry->name, "check", !entry->is_checked));
    if (gate->compares_outputs && replies[BASE] && replies[HEAD]) compare_outputs(entry, replies);
    entry->is_checked = true;
    entry->is_closed |= !gate_case_is_shared(entry);
    for (int side = 0; side < SIDE_COUNT; side++) json_decref(replies[side]);
}

struct pairs {
    struct samples seconds[SIDE_COUNT], added[OPERATOR_COUNT];
};

static json_t *take_sample(struct gate *gate, struct gate_case *entry, int side) {
    json_t *reply = ask(gate, entry, side, json_pack("{ss}", "do", "sample"));
    if (reply && !(field_number(reply, "seconds") > 0))
        close_with_fault(entry, side, &(struct error){STATUS_FAILED, "it gave no time for a sample"});
    if (*field_text(reply, "commit"))
        json_object_set(field_at(gate->sides[side].description, "build"), "commit",
                        field_at(reply, "commit"));
    return reply;
}

static void take_pair(struct gate *gate, struct gate_case *entry, struct pairs *pairs) {
    json_t *replies[SIDE_COUNT] = {0};
    for (int turn = 0, side = draw_side(gate); !entry->is_closed && turn < SIDE_COUNT; turn++, side = !side)
        replies[side] = take_sample(gate, entry, side);
    for (int kind = 0; !entry->is_closed && kind < OPERATOR_COUNT; kind++) {
        double added = field_number(field_at(replies[HEAD], "operators"), operator_names[kind]) -
                       field_number(field_at(replies[BASE], "operators"), operator_names[kind]);
        if (isfinite(added)) samples_add(&pairs->added[kind], added / field_number(replies[BASE], "seconds"));
    }
    for (int side = 0; side < SIDE_COUNT; side++) {
        if (!entry->is_closed) samples_add(&pairs->seconds[side], field_number(replies[side], "seconds"));
        json_decref(replies[side]);
    }
}

// Frees `pairs`.
static void add_median(struct samples *rounds, struct samples *pairs, bool counts) {
    if (counts && pairs->count) samples_add(rounds, samples_quantile(*pairs, 0.5));
    samples_free(pairs);
}

static void measure_case(struct gate *gate, struct gate_case *entry) {
    double start = gate_seconds(gate);
    open_case(gate, entry);
    double opened = gate_seconds(gate),
           end = opened + fmin(fmax(opened - start, LEAST_CASE_SECONDS), MOST_CASE_SECONDS);
    // Each sample of a llama-bench is a process, so one pair is a round.
    bool is_single = gate->sides[BASE].is_llama_bench, is_whole = false;
    struct pairs pairs = {0};
    while (!entry->is_closed && !is_whole && has_time(gate)) {
        take_pair(gate, entry, &pairs);
        is_whole =
            !entry->is_closed &&
            (is_single || gate_seconds(gate) >=
                              (pairs.seconds->count < LEAST_PAIRS ? opened + LONGEST_WAIT_SECONDS : end));
    }
    if (is_whole) {
        samples_add(&entry->changes, pairs_change(pairs.seconds[BASE], pairs.seconds[HEAD]));
        entry->pairs += pairs.seconds->count;
        entry->is_closed = rounds_settle(entry->changes, gate_case_rule(gate, entry));
    }
    entry->spent_seconds += gate_seconds(gate) - start;
    for (int side = 0; side < SIDE_COUNT; side++)
        add_median(&entry->seconds[side], &pairs.seconds[side], is_whole);
    for (int kind = 0; kind < OPERATOR_COUNT; kind++)
        add_median(&entry->added[kind], &pairs.added[kind], is_whole);
}

static bool renew_sides(struct gate *gate) {
    for (int turn = 0, side = draw_side(gate); turn < SIDE_COUNT; turn++, side = !side) {
        struct error error;
        if (side_renew(&gate->sides[side], &error)) continue;
        for (int index = 0; index < gate->case_count; index++)
            if (!gate->cases[index].is_closed) close_with_fault(&gate->cases[index], side, &error);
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
    double share = FAIR_SHARE * gate->budget_seconds;
    for (const struct gate_case *other = gate->cases; other < gate->cases + gate->case_count; other++)
        if (entry->spent_seconds > share && !other->is_closed && other->spent_seconds <= share) return true;
    return false;
}

static bool needs_round(const struct gate *gate) {
    int open = 0, slower = 0, failed = 0;
    for (const struct gate_case *entry = gate->cases; entry < gate->cases + gate->case_count; entry++) {
        open += is_due(gate, entry);
        failed += entry->fault.status == STATUS_FAILED;
        slower += entry->is_closed &&
                  rounds_change(entry->changes, gate_case_rule(gate, entry)).verdict == CHANGE_SLOWER;
    }
    bool goes_on = open && !failed && gate->rounds < (slower ? ROUNDS_ONCE_SLOWER : MOST_ROUNDS);
    if (isatty(STDERR_FILENO)) fputs("\r\033[K", stderr);
    if (isatty(STDERR_FILENO) && goes_on)
        fprintf(stderr, "Round %d: %d of %d cases open, %.0f of at most %g s", gate->rounds + 1, open,
                gate->case_count, gate_seconds(gate), gate->budget_seconds);
    return goes_on;
}

// The gate shares the kernels' core, which then never idles between two samples: in a guest that takes a
// third or more off their noise. A worker that dies ends its round.
static void run_round(struct gate *gate) {
    struct placement one_core = placement_any(gate->topology, 1);
    topology_bind_thread(gate->topology, one_core.cpus->os_index, &(struct error){0});
    for (struct gate_case *entry = gate->cases; entry < gate->cases + gate->case_count; entry++)
        if (is_due(gate, entry) && !gives_way(gate, entry) && gate->sides[BASE].link.child &&
            gate->sides[HEAD].link.child)
            measure_case(gate, entry);
    topology_bind_thread(gate->topology, -1, &(struct error){0}); // the next workers inherit it
    placement_free(&one_core);
}

void gate_run_rounds(struct gate *gate) {
    for (; needs_round(gate) && renew_sides(gate); gate->rounds++) run_round(gate);
}
