// The parts of a run.
#pragma once

#include "harness/run/run.h"
#include "probes/ceilings/ceilings.h"

// ---- workload.c

// Fills in the workload's defaults and lists its points. `cpus` is how many a CPU quota leaves usable.
bool workload_plan(struct workload *workload, const struct topology *topology, int cpus, bool may_sweep,
                   struct points *points, struct error *error);

struct workload_facts workload_facts_of(const struct workload *workload);

// ---- progress.c: what is being measured and how long the rest will take, on standard error

struct progress {
    struct runners runners; // the first one's work stands for all
    struct points points;   // that are still to measure when the run starts
    int current;
    double point_start;
    double pace[COUNT_OF(phase_names)]; // measured over estimated seconds; 0 until a round has been timed
};

void progress_begin_point(struct progress *progress, int index);
void progress_round_done(struct progress *progress, int rounds, double round_seconds);
void progress_end_point(const struct progress *progress, const struct cell *first_cell);

// ---- instruments.c: the counters, the machine's ceilings and the cache model, which explain a cell
//
// What cannot be had is recorded as unavailable, with the reason.

struct instruments {
    struct counters *counters;
    struct ceiling_memo memo;
};

// After the engine's `begin`. NULL where the cell's read ceiling is to be measured after its samples instead.
struct read_gauge *instruments_open_gauge(struct instruments *instruments,
                                          const struct measurement *measurement);

// Adds the counters to the cell, and the diagnosis unless it is disturbed. `timed` is its typical samples, of
// `passes` forward passes. It fails the measurement where another program reported an impossible speed.
void instruments_explain(struct instruments *instruments, struct measurement *measurement,
                         const struct timed_work *timed, int passes);

// The same for a server on this machine, after its requests. With no `passes`, its work is not known.
void instruments_explain_server(struct instruments *instruments, struct measurement *measurement,
                                const struct timed_work *timed, int passes);

// Runs passes until they have read many times the caches, or for a quarter of a second.
struct cache_outcome access_trace_run(struct cache_layout layout, struct measurement *measurement,
                                      double pass_bytes);

// ---- measure.c: one point, with every runner in alternation until their speeds are known well enough

// A round is one sample of every runner.
enum {
    LEAST_ROUNDS = 3, // however long they take
    SURE_ROUNDS = 6,  // before a tight interval is believed
    MOST_ROUNDS = 50, // once the load has been sustained
    MOST_BRIEF_ROUNDS = 200,
    RETAKES_PER_ROUND = 3, // that is wanted
};

// Adds a cell for each runner. `instruments` and `progress` may be NULL.
void measure_point(const struct placed_point *at, struct runners runners, struct instruments *instruments,
                   struct progress *progress, struct cells *cells);

// The cell of a runner that did not run: skipped for STATUS_UNABLE, otherwise failed.
struct cell unmeasured_cell(struct point point, struct runners runners, int index, const struct error *cause);
