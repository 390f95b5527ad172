// What `run` measures, and the points that this makes on a machine.
#pragma once

#include <jansson.h>

#include "common/phase.h"
#include "engine/memory/memory.h"
#include "harness/options.h"
#include "runtime/runtime.h"

struct workload {
    struct int_list threads, depths, smt, parallel, kv, prefixes; // an empty list takes its default
    struct int_list prompt_tokens, new_tokens;
    int repetitions; // 0 repeats until the interval is tight or the cell's time is up
    int batch, layers, seed;
    double cell_seconds, latency_ms;
    double run_noise_percent; // between runs; it widens every interval
    enum placement_policy placement;
    enum numa_policy numa;
    const char *isa, *routing, *prompt_file;
    struct tokens *text; // of the prompt file, or NULL
};

// Where a cell is measured. Every contender gets a cell at each point.
struct point {
    enum phase phase;
    int tokens; // of each sequence, in one sample
    int threads, depth, parallel;
    enum kv_type kv;
    bool smt;
    bool reuses_prefix; // the `depth` tokens are a prompt's cached prefix, and the cold prompt is timed too
};

struct points {
    int count;
    struct point *values; // those that can share a filled context are adjacent
};

// Fills in the workload's defaults and lists its points. `cpus` is how many a CPU quota leaves usable.
bool workload_plan(struct workload *workload, const struct topology *topology, int cpus, bool may_sweep,
                   struct points *points, struct error *error);

json_t *workload_describe(const struct workload *workload);

// {experts, layers, kv}
json_t *fold_describe(const struct memory_plan *plan);

// The fields that place a cell.
json_t *point_describe(struct point point);
bool cell_is_at(const json_t *cell, struct point point);

// One sample's work, computed from the header.
struct work point_work(struct point point, const struct model *model, int batch);
int point_passes(struct point point, int batch);

static inline double operations_of(struct operator_work work) {
    double operations = 0;
    for (int kind = 0; kind < ARITHMETIC_COUNT; kind++) operations += work.operations[kind];
    return operations;
}
