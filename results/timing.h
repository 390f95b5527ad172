// The physical model: a query's work, set against a machine's ceilings and an engine's efficiencies.
#pragma once

#include "common/phase.h"
#include "results/engines.h"
#include "results/hardware.h"

// What a prediction is about. Zero is the default of each number.
struct query {
    enum engine_kind engine;
    enum phase phase;
    int threads;       // one for each core
    int depth;         // tokens already in each sequence's context
    int tokens;        // new in each sequence: 512 in prefill, 128 in decode
    int sequences;     // 1
    int batch;         // most tokens in a pass of prefill: 512
    int kv;            // an enum kv_type: f16
    bool ignores_numa; // over several sockets, as llama.cpp does without --numa
};

struct query query_with_defaults(struct query query, const struct hardware *hardware);

// What the engines' speed on a type of weights depends on, besides its size.
struct weight_form {
    bool is_k_quant, is_q4_0;
    bool has_byte_levels; // Q8_0 and IQ4
    bool has_split_codes; // 5 bits lie as 4 and 1
};

// The matrices of one operator that have one type.
struct product_demand {
    enum operator_kind operator;
    struct weight_form form;
    bool is_routed;
    struct operator_work work;
    double weights; // read, each once a pass
};

enum { MAX_PRODUCT_DEMANDS = 96 };

// The work of all of a query's tokens, which the harness counts.
struct demand {
    struct work work;
    double passes, tokens;
    int layers;
    struct operator_work attention; // without MLA's expansion of the cache, which is among the products
    double attention_rows;          // queries that share one read of the KV cache
    double activations;             // values that the tokens carry into and out of matrices
    int product_count;
    struct product_demand products[MAX_PRODUCT_DEMANDS];
};

enum resource { RESOURCE_MEMORY, RESOURCE_COMPUTE, RESOURCE_COORDINATION, RESOURCE_COUNT };
extern const char *const resource_names[RESOURCE_COUNT]; // as in a cell's `bound`

// Everything that the time depends on, but the engine's parameters.
struct scene {
    const struct demand *demand;
    const struct hardware *hardware;
    struct query query;
    struct ceilings ceilings;
    double barrier_seconds;
};

struct scene scene_make(const struct demand *demand, const struct hardware *hardware, struct query query);

static inline int scene_profile(const struct scene *scene) {
    return profile_of(scene->query.engine, scene->hardware->design);
}

// Seconds by the resource that limits them.
struct time_split {
    double seconds, by_resource[RESOURCE_COUNT];
};

struct time_split scene_time(const struct scene *scene, const double parameters[PARAMETER_COUNT]);
