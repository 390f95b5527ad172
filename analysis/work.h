// A model's work at one point of a sweep, and the least time that it can take.
#pragma once

#include "engine/model/model.h"
#include "results/record/record.h"

// What is measured or predicted for one cell.
struct point {
    enum phase phase;
    int tokens;                   // new in each sequence, in one sample
    int threads, depth, parallel; // no threads for a server, whose threads and KV type are its own affair
    enum kv_type kv;
    bool smt;
    bool reuses_prefix; // the `depth` tokens are a prompt's cached prefix, and the cold prompt is timed too
    int prompt_tokens;  // of requests, as in a cell's key
    double rate;
    int drafts; // that each pass of decode verifies beside its token
};

struct points {
    LIST_OF(struct point);
};

struct cell_key point_key(struct point point, int contender);

// A point for each combination of the lists, but for those of 0 tokens. Those that can share a filled context
// are adjacent. Prefill is of one sequence, whatever `parallel` lists. Every list but `prefixes` needs a
// value. With `users`, the points are of requests alone.
bool points_of(const struct sweep_lists *lists, struct points *points, struct error *error);

// One sample's passes and work, computed from the header. `batch` is the most tokens in a pass.
int point_passes(struct point point, int batch);
struct work_breakdown point_work(struct point point, const struct model *model, int batch);

// As a record has it, unfolded.
struct model_facts model_facts_of(const struct model *model);

// The weights and the contexts of `positions` in llama.cpp, which keeps MLA's values apart. Buffers come on
// top.
double llama_cpp_bytes(const struct model *model, double weight_bytes, enum kv_type kv, int sequences,
                       int64_t positions);

// The roofline: work takes at least the larger of these.
struct least_seconds {
    double memory, compute;
};

double roofline_gbs(const struct ceilings *ceilings);
struct least_seconds roofline_seconds(const struct operator_work *work, const struct ceilings *ceilings);
