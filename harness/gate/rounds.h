// The gate's measurement. A round is a fresh process for each side, in which every open case gets a run of
// pairs of samples, each pair in a random order.
#pragma once

#include "common/work.h"
#include "harness/gate/side.h"
#include "results/change.h"
#include "runtime/runtime.h"

struct gate_case {
    const char *name, *per;
    bool is_in[SIDE_COUNT];
    bool is_checked, is_closed;
    int pairs;
    double spent_seconds;
    struct samples changes, seconds[SIDE_COUNT]; // one for each round
    struct samples added[OPERATOR_COUNT];        // the same: the operator's added time, over the base's whole
    struct error fault; // STATUS_FAILED fails the gate; another leaves it inconclusive
};

struct gate {
    struct topology *topology;
    struct side sides[SIDE_COUNT];
    struct change_rule rule;
    double model_resolution; // replaces the rule's in a whole-model case
    double started, budget_seconds;
    uint64_t seed, draws;
    bool compares_outputs;
    int case_count, rounds;
    struct gate_case *cases;
};

static inline bool gate_case_is_shared(const struct gate_case *entry) {
    return entry->is_in[BASE] && entry->is_in[HEAD];
}

struct change_rule gate_case_rule(const struct gate *gate, const struct gate_case *entry);

double gate_seconds(const struct gate *gate);

// Runs rounds until every case is settled, the head has failed or the time is up.
void gate_run_rounds(struct gate *gate);
