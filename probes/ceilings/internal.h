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

// A buffer of up to `bytes` that adds little to the lender's memory: its own pages where they are enough,
// else new ones a few times the caches' size.
bool read_buffer_borrow(struct read_buffer *buffer, const struct topology *topology, struct team *team,
                        const struct placement *placement, struct lender lender, uint64_t bytes);

// The best GB/s in `seconds` of reading `working_set` bytes, at most the buffer, round and round.
double bandwidth_best(const struct read_buffer *buffer, uint64_t working_set, double seconds,
                      double slice_seconds);

// The mean GB/s over `seconds`: what to expect, where the best is the limit.
double bandwidth_mean(const struct read_buffer *buffer, uint64_t working_set, double seconds);

// ---- Latencies, in nanoseconds

// Dependent loads in random order over `bytes` of a buffer that is not borrowed, on the calling thread.
// Overwrites them.
double latency_load_ns(const struct read_buffer *buffer, uint64_t bytes);

double latency_barrier_ns(struct team *team);

// One way, between the two workers of `pair`, which must be pinned to different CPUs.
double latency_core_to_core_ns(struct team *pair);

// ---- The ladder: bandwidth and latency against the working set, which shows the cache that a VM really gets

enum ladder_detail {
    LADDER_FULL,    // the best of three climbs, with latency
    LADDER_QUICK,   // every other rung
    LADDER_PAST_L2, // the rungs that the knee needs, at their usual speed and not their best
};

// Up to the buffer's size. A rung's `bytes` is of all threads together.
struct ladder ladder_measure(const struct read_buffer *buffer, const struct topology *topology,
                             enum ladder_detail detail);

// The size at which half of the reads come from DRAM, or NAN where the rungs show no such step.
// `l2_bytes` is of all the threads that read.
double ladder_knee(const struct rung *rungs, int count, double l2_bytes);
