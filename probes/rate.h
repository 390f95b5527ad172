// How fast a team repeats a piece of work.
#pragma once

#include "kernels/peaks.h"
#include "runtime/runtime.h"

// Does some tens of microseconds of work and returns how much, in any unit.
typedef double rate_step(const struct worker *worker, void *state);

// Units a second. All workers stop at the same moment, so a slow one holds no other back.
double rate_measure(struct team *team, rate_step *step, void *state, double seconds);

// The mean over `seconds`, in 10^9 operations a second.
double rate_usual_gops(struct team *team, arithmetic_loop *loop, double seconds);

// The best of several trials that take `seconds` together, in 10^9 operations a second; 0 for a NULL loop.
double rate_peak_gops(struct team *team, arithmetic_loop *loop, double seconds);
