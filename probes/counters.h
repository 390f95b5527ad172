// The meters that work on this machine, taking turns over a cell's timed samples so that none is multiplexed.
#pragma once

#include "probes/events.h"
#include "runtime/runtime.h"

enum counter_choice {
    COUNTERS_AUTO,
    COUNTERS_PAPI,
    COUNTERS_PERF,
    COUNTERS_LIKWID,
    COUNTERS_OFF,
    COUNTER_CHOICES
};

extern const char *const counter_choice_names[COUNTER_CHOICES];

struct reading {
    double rate;       // a second; NAN where there is no reading
    double per_repeat; // for each sample or call of `repeat`
    char note[256];    // how it was counted, or why not and what to do about it
};

struct readings {
    struct reading of[QUANTITY_COUNT];
};

struct counters;

// `root` is THIS_MACHINE.
struct counters *counters_open(const struct topology *topology,
                               const struct microarchitecture *microarchitecture, enum counter_choice choice,
                               const char *root);
void counters_close(struct counters *counters);

// Whether any quantity can be counted.
bool counters_any(const struct counters *counters);

// From now on the quantity has no reading, for this reason.
void counters_discard(struct counters *counters, enum quantity quantity, const char *reason);

void counters_start(struct counters *counters, struct team *team);
void counters_stop(struct counters *counters, struct team *team);

// What was counted since the last call. Each meter that has had no turn first gets one around `repeat`,
// unless that is NULL.
struct readings counters_take(struct counters *counters, struct team *team, void (*repeat)(void *state),
                              void *state);
