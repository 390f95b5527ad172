// Measures one point: every runner in alternation, until their speeds are known well enough.
#include <stdlib.h>

#include "harness/run/internal.h"
#include "results/statistics/statistics.h"

static const double TIGHT_MARGIN = 0.02; // of the interval from the samples alone
static const double NOISY_SPREAD = 0.05; // between the quartiles

struct measurements {
    LIST_OF(struct measurement);
};

static bool is_running(const struct measurement *measurement) {
    return measurement->error.status == STATUS_DONE;
}

static struct cell new_cell(struct point point, struct runners runners, int index) {
    struct cell cell = BLANK(cell);
    cell.key = point_key(point, index);
    cell.engine = runners.values[index].contender.engine.name;
    cell.isa = runners.values[index].contender.engine.isa;
    return cell;
}

struct cell unmeasured_cell(struct point point, struct runners runners, int index,
                            const struct error *cause) {
    struct cell cell = new_cell(point, runners, index);
    cell.status = cause->status == STATUS_UNABLE ? CELL_SKIPPED : CELL_FAILED;
    cell.reason = without_paths(cause->message);
    return cell;
}

static double sample_tokens(struct point point) { return (double)point.tokens * point.parallel; }

static void take_sample(struct measurement *measurement) {
    struct sample sample = {0};
    if (!measurement->runner->engine->sample(measurement, &sample)) return;
    measurement->samples = reallocate(measurement->samples, measurement->speeds.count + 1, sizeof sample);
    measurement->samples[measurement->speeds.count] = sample;
    LIST_ADD(measurement->speeds, sample_tokens(measurement->at->point) / sample.seconds);
}

static bool needs_round(struct measurements all, int rounds, double seconds) {
    int running = 0;
    FOR_EACH (one, all) running += is_running(one);
    if (!running) return false;
    const struct workload *workload = all.values->runner->workload;
    if (workload->repetitions) return rounds < workload->repetitions;
    if (rounds < LEAST_ROUNDS) return true;
    bool are_tight = rounds >= SURE_ROUNDS;
    FOR_EACH (one, all)
        if (are_tight && is_running(one))
            are_tight = estimate_margin(samples_estimate(one->speeds, 0, SOURCE_MEASURED)) < TIGHT_MARGIN;
    return !are_tight && rounds < MOST_ROUNDS &&
           seconds + seconds / rounds < workload->cell_seconds * running;
}

// The order reverses every round, so that a steady drift favours nobody.
static void run_rounds(struct measurements all, struct progress *progress) {
    double start = clock_seconds();
    for (int rounds = 0; needs_round(all, rounds, clock_seconds() - start); rounds++) {
        for (int turn = 0; turn < all.count; turn++) {
            struct measurement *next = &all.values[rounds % 2 ? all.count - 1 - turn : turn];
            if (is_running(next)) take_sample(next);
        }
        if (progress) progress_round_done(progress, rounds + 1, (clock_seconds() - start) / (rounds + 1));
    }
}

static int compare_seconds(const void *left, const void *right) {
    double a = ((const struct sample *)left)->seconds, b = ((const struct sample *)right)->seconds;
    return (a > b) - (a < b);
}

// The diagnosis is of the middle half, so that it explains the median and not a sample that was interrupted.
static struct timed_work sum_middle_samples(struct measurement *measurement, int *passes) {
    struct point point = measurement->at->point;
    int count = measurement->speeds.count, outer = (count + 1) / 4;
    qsort(measurement->samples, count, sizeof *measurement->samples, compare_seconds);
    struct timed_work sum = {0};
    for (int index = outer; index < count - outer; index++) {
        work_add(&sum.work, &measurement->samples[index].work, 1);
        sum.seconds += measurement->samples[index].seconds;
        sum.tokens += sample_tokens(point);
        *passes += point_passes(point, measurement->runner->workload->batch);
    }
    return sum;
}

static unsigned sample_flags(const struct measurement *measurement) {
    struct samples speeds = measurement->speeds;
    return samples_drift(speeds) << FLAG_DRIFT |
           (2 * measurement->contended_samples >= speeds.count) << FLAG_CONTENDED |
           (samples_spread(speeds) > NOISY_SPREAD) << FLAG_NOISY | (speeds.count == 1) << FLAG_ONE_SAMPLE;
}

// Pairing cancels the host's slow changes, but not where each runner's memory lies: half the noise stays.
static struct estimate ratio_of(const struct measurement *one, const struct measurement *first,
                                double run_noise) {
    struct samples ratios = {0};
    for (int round = 0; round < one->speeds.count; round++)
        LIST_ADD(ratios, one->speeds.values[round] / first->speeds.values[round]);
    double noise = one->is_unpaired || first->is_unpaired ? M_SQRT2 * run_noise : run_noise / 2;
    return samples_estimate(ratios, noise,
                            one->is_modelled || first->is_modelled ? SOURCE_MODELLED : SOURCE_MEASURED);
}

static void finish_cell(struct measurement *measurement, const struct measurement *first,
                        struct instruments *instruments) {
    struct cell *cell = &measurement->cell;
    double run_noise = measurement->runner->workload->run_noise_percent / 100;
    cell->tok_s = samples_estimate(measurement->speeds, samples_run_noise(measurement->speeds, run_noise),
                                   measurement->is_modelled ? SOURCE_MODELLED : SOURCE_MEASURED);
    if (cell->key.phase == PHASE_DECODE) cell->tok_s_per_sequence = cell->tok_s.median / cell->key.parallel;
    if (measurement != first && is_running(first)) cell->ratio = ratio_of(measurement, first, run_noise);
    cell->flags |= sample_flags(measurement);

    int passes = 0;
    struct timed_work timed = sum_middle_samples(measurement, &passes);
    struct operator_work total = work_total(&timed.work);
    cell->work = (struct token_work){total.bytes / timed.tokens, work_operations(total) / timed.tokens,
                                     SOURCE_DERIVED};
    measurement->typical_work = timed.work;
    measurement->runner->engine->end(measurement);
    if (instruments) instruments_explain(instruments, measurement, &timed, passes);
}

void measure_point(const struct placed_point *at, struct runners runners, struct instruments *instruments,
                   struct progress *progress, struct cells *cells) {
    struct measurements all = {0};
    for (int index = 0; index < runners.count; index++)
        LIST_ADD(all, {&runners.values[index], at, .cell = new_cell(at->point, runners, index)});

    // The counters follow one runner through its samples, so it is explained first. The others get extra
    // passes.
    struct measurement *counted = NULL;
    FOR_EACH (one, all)
        if (one->runner->engine->begin(one) && one->context && instruments && !counted) counted = one;
    if (counted) counted->counters = instruments->counters;
    run_rounds(all, progress);
    if (counted && is_running(counted))
        finish_cell(counted, all.values, instruments);
    else if (counted)
        counters_take(counted->counters, at->team, NULL, NULL);
    FOR_EACH (one, all)
        if (one != counted && is_running(one)) finish_cell(one, all.values, instruments);

    FOR_EACH (one, all) {
        if (!is_running(one))
            one->cell = unmeasured_cell(at->point, runners, one->cell.key.contender, &one->error);
        LIST_ADD(*cells, one->cell);
        free(one->samples);
    }
}
