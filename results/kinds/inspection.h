// The records that come from a model's header alone: those of `inspect` and `cache`.
#pragma once

#include "results/record/record.h"

struct model_outline {
    const char *name, *architecture;
    // Not known of a rough model.
    double layers, layers_run, hidden, vocabulary, experts, experts_used, shared_experts, kv_rank;
    double trained_context;
};

struct type_bytes {
    const char *type;
    uint64_t bytes;
};

// The first two are of decode.
struct token_cost {
    double bytes_per_token, operations_per_token, prefill_operations_per_token;
};

struct operator_cost {
    enum operator_kind name;
    struct token_cost cost;
};

struct inspection {
    enum source source;
    struct model_outline model;
    const char *rough; // as in model_facts
    uint64_t parameters, active_parameters, weight_bytes, expert_bytes;
    LIST(struct type_bytes) bytes_by_type;
    int depth, parallel, batch;
    const char *kv;
    double kv_bytes, separate_value_bytes; // of all sequences
    double recurrent_state_bytes;          // the part of kv_bytes that does not grow with depth
    struct token_cost total;
    LIST(struct operator_cost) operators;
    uint64_t whole_bytes, budget_bytes;
    bool fits_in_memory, can_run;
    struct fold fold;   // where it runs, but does not fit
    const char *reason; // where it cannot run
};

struct hit_rates {
    enum source source;
    double cache_bytes, bytes_per_token, lru, scan_resistant;
    struct read_classes classes;
};

struct cache_estimate {
    struct cached_model {
        const char *name;
    } model;
    const char *cpu, *kv, *routing;
    int threads, l3_domains, depth;
    struct hit_rates hit_rate;
    struct hit_rates hit_rate_unpinned; // with several L3 domains, where any thread may read any row
};
