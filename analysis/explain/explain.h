// Why a cell is as fast as it is: what the caches serve, what the counters say, and what limits it.
#pragma once

#include "results/record/record.h"

// ---- The cache model: which reads a cache would serve, from a trace that repeats for ever, as decode does

// The L3 domains that a team's threads are in, in the threads' order.
struct cache_domain {
    uint64_t bytes; // its L3, and the L2 of the cores in use
    int threads;
};

struct cache_layout {
    LIST_OF(struct cache_domain);
};

// A real cache lies between the two.
enum cache_policy {
    POLICY_LRU,            // keeps what was read last, so a stream larger than the cache flushes it
    POLICY_SCAN_RESISTANT, // keeps what is read most often, and lets no stream displace it
    POLICY_COUNT,
};

// Reads are classed by operator. A trace may put the feed-forward weights that every token uses in their own
// class.
enum { CLASS_SHARED = OPERATOR_COUNT, CLASS_COUNT };

struct cache_hits {
    double bytes;
    double rates[POLICY_COUNT]; // NAN for a class too small to have been sampled
};

struct cache_outcome {
    struct cache_hits classes[CLASS_COUNT], all;
    double cache_bytes; // of all domains
};

struct cache_model;

// `pass_bytes` is about what one pass reads in all.
struct cache_model *cache_model_create(struct cache_layout layout, double pass_bytes);
void cache_model_read(struct cache_model *model, int domain, int read_class, uint64_t address,
                      uint64_t bytes);

// True once the trace is too long to be worth extending.
bool cache_model_is_full(const struct cache_model *model);

// Replays the trace, and frees the model.
struct cache_outcome cache_model_finish(struct cache_model *model);

// Each class that was read.
struct read_classes cache_classes(const struct cache_outcome *outcome);

// ---- A cell's counters and diagnosis

// Summed over some samples. Where the operators have no times, the cell is judged as a whole.
struct timed_work {
    struct work work;
    double seconds, tokens;
    double gauged_gbs; // the mean of a read loop that was timed around each; 0 if none was
};

// What the hardware counted in a second: each is measured, or unavailable with its reason.
struct event_rates {
    struct figure cycles, instructions, vector_instructions, amx_cycles;
    struct figure l3_reads, l3_misses, dram_lines, controller_bytes, joules;
    double uncached_share; // of the engine's reads, that are more than its caches hold; 0 where not known
};

// Sets `effective_gbs` and `counters`: from the hardware where it counted, else derived or modelled, else
// unavailable. `cache` is NULL where there is no trace.
void cell_set_counters(struct cell *cell, const struct timed_work *timed, const struct ceilings *ceilings,
                       const struct event_rates *rates, const struct cache_outcome *cache);

struct diagnosis {
    enum bound bound; // BOUND_NONE where the read ceiling is not known
    double ceiling_share, waiting_share, peak_share;
    double gbs, ceiling_gbs;
    enum operator_kind worst; // that loses most time over its roofline; OPERATOR_COUNT where none was timed
    bool is_unsteady;         // it read faster than the ceiling that was measured beside it
    bool is_cached;           // the caches feed the cores, not DRAM
    bool has_slack;           // the hardware is not the whole story
};

// Whether the verdict could blame the software, and so depends on the ceilings' `lost_share`.
bool is_far_from_ceilings(const struct timed_work *timed, const struct ceilings *ceilings);

// Sets `ceilings`, `operators`, `ceiling_share` and `bound`.
struct diagnosis cell_diagnose(struct cell *cell, const struct timed_work *timed,
                               const struct ceilings *ceilings);
