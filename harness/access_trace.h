// What the caches would serve of a model's reads: traced from a running context, or laid out from its header.
#pragma once

#include "engine/forward/forward.h"
#include "results/cache_model.h"

// The L3 domains that a placement's threads are in.
struct cache_layout {
    int domains;
    uint64_t *capacities; // [domains]: the L3, and the L2 of the cores in use
    int *threads;         // [domains]
};

struct cache_layout cache_layout_of(const struct topology *topology, const struct placement *placement);
void cache_layout_free(struct cache_layout *layout);

struct traced_run {
    struct context *context;
    void (*run_pass)(void *state);
    void *state;
    double pass_bytes;
};

// Runs passes until they have read many times the caches, or for a quarter of a second.
struct cache_outcome access_trace_run(const struct cache_layout *layout, struct traced_run run);

struct traced_decode {
    const struct model *model;
    const struct routing *routing;
    int depth;
    enum kv_type kv;
};

// Decoding one sequence, with every matrix and the KV cache split among the threads. It needs no weights.
// The bytes are those of one token.
struct cache_outcome access_trace_header(const struct cache_layout *layout, struct traced_decode decode);
