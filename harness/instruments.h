// Everything that explains a cell: counters, the machine's ceilings, the cache model and the diagnosis.
// Nothing here can fail: what cannot be had is recorded as unavailable, with the reason.
#pragma once

#include <jansson.h>

#include "engine/forward/forward.h"
#include "probes/counters.h"

struct instruments;

struct instruments *instruments_open(const struct topology *topology, enum counter_choice choice);
void instruments_close(struct instruments *instruments);

// The team and its placement must live until instruments_end_cell.
void instruments_begin_cell(struct instruments *instruments, struct team *team,
                            const struct placement *placement);

// Around each timed sample, outside its clock readings.
void instruments_start(struct instruments *instruments);
void instruments_stop(struct instruments *instruments);

struct timed_cell {
    struct work work; // summed over the timed samples, like the next three
    double seconds, tokens;
    double passes; // forward passes

    // NULL for an external engine, whose `work` is model_work's and has no operator times.
    struct context *context;
    const struct weights
        *weights; // the ceilings are measured on their memory, so as to need none of their own
    // Runs one more forward pass like the timed ones, rewinding first if it must. It is called as often as
    // the access trace needs (once, or for a quarter of a second), and for counters that no sample covered.
    void (*run_pass)(void *state);
    void *state;
};

// Adds "counters", "effective_gbs", "ceilings", "operators", "bound" and "diagnosis" to `cell`.
// A `timed` of NULL ends a cell that failed, and adds nothing.
void instruments_end_cell(struct instruments *instruments, const struct timed_cell *timed, json_t *cell);

// Adds a quick cache ladder for the report, unless the record has one. It takes about a second.
void instruments_add_ladder(struct instruments *instruments, struct team *team,
                            const struct placement *placement, json_t *record);
