// The measurements that every ceiling is made of.
#pragma once

#include "probes/ceilings/ceilings.h"

// As a slice: each trial is timed whole.
static const double WHOLE_TRIALS = INFINITY;

// ---- Arithmetic

// Raises gops [ARITHMETIC_COUNT] to the best of `seconds` for each format that `peaks` has a loop for.
void peaks_raise(double *gops, struct team *team, struct peaks peaks, double seconds, double slice_seconds);

// ---- Bandwidth, in whichever way of reading is fastest here

// dram_buffer_bytes, however much memory is free.
uint64_t ample_buffer_bytes(const struct topology *topology, const struct placement *placement);

// dram_buffer_bytes, for a buffer on one node; -1 is each worker's own.
uint64_t node_buffer_bytes(const struct topology *topology, const struct placement *placement, int node);

// A buffer of up to `bytes` that adds little to the lender's memory: its own pages where they are enough,
// else just enough new ones that the caches do not count.
bool read_buffer_borrow(struct read_buffer *buffer, const struct topology *topology, struct team *team,
                        const struct placement *placement, struct lender lender, uint64_t bytes);

// The best GB/s in `seconds` of reading `working_set` bytes, at most the buffer, round and round.
double bandwidth_best(const struct read_buffer *buffer, uint64_t working_set, double seconds,
                      double slice_seconds);

// The mean GB/s over `seconds`: what to expect, where the best is the limit.
double bandwidth_mean(const struct read_buffer *buffer, uint64_t working_set, double seconds);

// Takes the buffer over, and chooses its way of reading in `race_seconds`.
struct read_gauge *read_gauge_of(struct read_buffer buffer, uint64_t working_set, double race_seconds);

// The GB/s of a pass. A byte comes round again after one pass, or after the whole pool if it is a routed
// expert's; `gbs_of` gives the speed of reading that many bytes round and round.
double working_set_gbs(struct working_set reads, double (*gbs_of)(void *state, double bytes), void *state);

// ---- Latencies, in nanoseconds

// Dependent loads in random order over `bytes` of a buffer that is not borrowed, on the calling thread.
// Overwrites them.
double latency_load_ns(const struct read_buffer *buffer, uint64_t bytes);

// The start of a placement's buffer that is local to the calling thread: the parts of its node's workers.
uint64_t first_node_bytes(const struct placement *placement, size_t part_bytes);

// How much of that to chase for the latency of memory. One core reaches the whole of its L3, which can hold
// one worker's part.
uint64_t latency_memory_bytes(const struct topology *topology, const struct placement *placement,
                              size_t part_bytes);

double latency_barrier_ns(struct team *team);

// One way, between the two workers of `pair`, which must be pinned to different CPUs.
double latency_core_to_core_ns(struct team *pair);

// ---- The ladder: bandwidth and latency against the working set, which shows the cache that a VM really gets

enum ladder_detail {
    LADDER_FULL,    // the best of three climbs
    LADDER_QUICK,   // every other rung
    LADDER_PAST_L2, // the rungs that the knee needs, at their usual speed and not their best
};

// Up to the buffer's size. A rung's `bytes` is of all threads together.
struct ladder ladder_measure(const struct read_buffer *buffer, const struct topology *topology,
                             enum ladder_detail detail);

// Adds one thread's latency to the rungs of up to `most_bytes`, and to the low rungs.
void ladder_add_latency(struct ladder *ladder, const struct read_buffer *buffer, uint64_t most_bytes);

// The size at which half of the reads come from DRAM, or NAN where the rungs show no such step.
// `l2_bytes` is of all the threads that read.
double ladder_knee(const struct rung *rungs, int count, double l2_bytes);
