#include "probes/rate.h"

#include <math.h>
#include <stdlib.h>

#include "common/memory.h"
#include "runtime/runtime.h"

enum { ROUNDS_PER_STEP = 16384 };

// Short enough for some to fall between a neighbour's bursts, and far longer than a change of clock speed.
static const double PEAK_TRIAL_SECONDS = 0.01;

struct trial {
    rate_step *step;
    void *state;
    double seconds, start;
    double *units; // [workers]
};

static void run_trial(struct worker *worker, void *argument) {
    struct trial *trial = argument;
    team_barrier(worker); // every worker is awake before the clock starts
    if (worker->index == 0) trial->start = clock_seconds();
    team_barrier(worker);
    double units = 0;
    do units += trial->step(worker, trial->state);
    while (clock_seconds() < trial->start + trial->seconds);
    trial->units[worker->index] = units;
}

double rate_measure(struct team *team, rate_step *step, void *state, double seconds) {
    struct trial trial = {step, state, seconds, .units = allocate(team_size(team), sizeof(double))};
    team_run(team, run_trial, &trial);
    double elapsed = clock_seconds() - trial.start, units = 0;
    for (int index = 0; index < team_size(team); index++) units += trial.units[index];
    free(trial.units);
    return units / elapsed;
}

static double multiply_step(const struct worker *worker, void *loop) {
    (void)worker;
    return (*(arithmetic_loop **)loop)(ROUNDS_PER_STEP);
}

double rate_usual_gops(struct team *team, arithmetic_loop *loop, double seconds) {
    return rate_measure(team, multiply_step, &loop, seconds) / 1e9;
}

double rate_peak_gops(struct team *team, arithmetic_loop *loop, double seconds) {
    double best = 0;
    for (int trial = 0; loop && trial * PEAK_TRIAL_SECONDS < seconds; trial++)
        best = fmax(best, rate_usual_gops(team, loop, PEAK_TRIAL_SECONDS));
    return best;
}
