// The fastest that a team of threads can read and multiply: for a run's cells, for a kernel, and as the whole
// survey of `moebench probe`.
#pragma once

#include "common/machine.h"
#include "kernels/peaks.h"
#include "runtime/runtime.h"

// ---- How fast a team repeats a piece of work

// Does up to some tens of microseconds of work and returns how much, in any unit.
typedef double rate_step(const struct worker *worker, void *state);

// Units a second, over `seconds`. All workers stop at the same moment, so a slow one holds no other back.
double rate_mean(struct team *team, rate_step *step, void *state, double seconds);

// The same in the quickest slice of `seconds`, of at least two. Other VMs of a host slow a core for tens of
// microseconds at a time, and never speed it up.
double rate_best(struct team *team, rate_step *step, void *state, double seconds, double slice_seconds);

// ---- Memory to read: each worker has a part of its own

struct read_buffer {
    struct arena arena; // empty where the parts are borrowed
    uint8_t **parts;    // [workers]
    struct team *team;
    size_t part_bytes;
    node_set full_nodes; // that could not hold a part, which then lies elsewhere
};

struct buffer_request {
    uint64_t bytes;
    int node; // -1 puts each worker's part on its own node
    bool small_pages;
};

// A size that the placement's caches do not help with, as far as memory is free; 0 if too little is.
uint64_t dram_buffer_bytes(const struct topology *topology, const struct placement *placement);

// Every page is resident on return. Fails with STATUS_UNABLE for a request of 0 bytes.
bool read_buffer_open(struct read_buffer *buffer, const struct topology *topology, struct team *team,
                      struct buffer_request request, struct error *error);
void read_buffer_close(struct read_buffer *buffer);

// Reads `working_set` bytes, at most the buffer, `times` times in one stream. Returns the bytes read.
double read_buffer_read(const struct read_buffer *buffer, uint64_t working_set, int times);

// ---- The ceilings of one placement

// Measures for under a second, and raises each figure of `ceilings` that it beats. `working_set` is in bytes,
// of all threads together. Give the `slice_seconds` that the work itself is timed in: on a busy host longer
// slices are never left alone, and the work would beat its ceiling.
void ceilings_raise(struct ceilings *ceilings, const struct topology *topology, struct team *team,
                    const struct placement *placement, double working_set, double slice_seconds);

// Resident memory that may be read in place of a new buffer, such as a model's weights: an arena for each
// node.
struct lender {
    const struct arena *arenas;
    int nodes; // 0 for no lender
};

// Remembers what was measured for each placement, in kept memory. Starts as {.topology = topology}.
struct ceiling_memo {
    const struct topology *topology;
    struct lender lender; // the caller may change it between calls
    LIST(struct remembered_ceilings) entries;
};

// A gauge is a read loop that is timed for a moment before and after each sample of a cell, so that on a
// shared host both meet the same neighbours. It is NULL where the caches hold part of `pass_bytes`, which it
// would evict, or where too little memory is free.
struct read_gauge *read_gauge_open(const struct ceiling_memo *memo, struct team *team,
                                   const struct placement *placement, double pass_bytes);
double read_gauge_gbs(struct read_gauge *gauge);
void read_gauge_close(struct read_gauge *gauge); // which may be NULL

// What one pass reads. The next reads it all again, but for the routed experts, which it draws anew.
struct working_set {
    double bytes, routed_bytes; // the first includes the second
    double pool_bytes;          // of all the experts that they are drawn from
    double gauged_gbs;          // their ceiling where a gauge timed it, else 0
};

// With `again`, what is remembered is measured once more and the better figures are kept.
struct ceilings ceilings_for(struct ceiling_memo *memo, struct team *team, const struct placement *placement,
                             struct working_set reads, bool again);

// Sets `lost_share` from the mean speed, now, of the loops whose best speed `ceilings` holds.
void ceilings_measure_loss(const struct ceiling_memo *memo, struct team *team,
                           const struct placement *placement, struct working_set reads,
                           struct ceilings *ceilings);

// The share of the placement's caches that it really gets, which in a VM is often less than 1. It is
// measured, in half a second, only for a working set that is near enough to the caches' size for it to
// matter.
double ceilings_cache_share(struct ceiling_memo *memo, struct team *team, const struct placement *placement,
                            double working_set);

// Bandwidth at every other rung. It is blank, with no rungs, where too little memory is free.
struct ladder ceilings_ladder(const struct ceiling_memo *memo, struct team *team,
                              const struct placement *placement);

// ---- The survey. docs/probe.md lists its fields.

struct survey_plan {
    const struct topology *topology;
    enum placement_policy policy;
    struct int_list threads; // rising; whatever is not a sweep over them is measured with the last
    void (*announce)(const char *step);
};

bool survey_measure(const struct survey_plan *plan, struct survey *survey, struct ladder *ladder,
                    struct error *error);
