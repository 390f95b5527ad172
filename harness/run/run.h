// A whole run: plan the points, fit and load the engines, measure, and save the record after every point.
#pragma once

#include "analysis/explain/explain.h"
#include "harness/engines/engines.h"
#include "probes/counters/counters.h"

struct run_request {
    struct workload workload;
    struct runner_options runners;
    enum counter_choice counters;
};

// Fills in the recorder's record. Cells that fail or are skipped are no failure of the run.
bool sweep_run(struct run_request *request, struct recorder *recorder, struct error *error);

// ---- What the caches would serve of a model's reads

struct cache_layout cache_layout_of(const struct topology *topology, const struct placement *placement);

struct traced_decode {
    const struct model *model;
    const struct routing *routing;
    int depth;
    enum kv_type kv;
};

// Decoding one sequence, with every matrix and the KV cache split among the threads. It needs no weights.
// The bytes are those of one token.
struct cache_outcome access_trace_header(struct cache_layout layout, struct traced_decode decode);
