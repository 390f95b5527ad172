// Measures one point: every runner in alternation, until their speeds are known well enough.
#include "harness/run/internal.h"
#include "results/statistics/statistics.h"

static const double TIGHT_MARGIN = 0.02;   // of the interval from the samples alone
static const double NOISY_SPREAD = 0.05;   // between the quartiles
static const double SUSTAINED_SECONDS = 2; // on the clock: a shorter burst may run at a higher clock rate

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
    if (point.phase == PHASE_REQUESTS) cell.users = point.parallel;
    return cell;
}

struct cell unmeasured_cell(struct point point, struct runners runners, int index,
                            const struct error *cause) {
    struct cell cell = new_cell(point, runners, index);
    cell.status = cause->status == STATUS_UNABLE ? CELL_SKIPPED : CELL_FAILED;
    cell.reason = without_paths(cause->message);
    return cell;
}

static bool is_of_requests(const struct measurement *measurement) {
    return measurement->at->point.phase == PHASE_REQUESTS;
}

static double sample_tokens(const struct measurement *measurement) {
    struct point point = measurement->at->point;
    return is_of_requests(measurement) ? measurement->cell.requests.answer_tokens
                                       : (double)point.tokens * point.parallel;
}

// How a point's rounds have gone. A disturbed round is dropped for every runner, so that samples stay paired.
struct rounds {
    int taken, dropped;
    double seconds, dropped_seconds;
};

static int count_running(struct measurements all) {
    int running = 0;
    FOR_EACH (one, all) running += is_running(one);
    return running;
}

static bool is_round_disturbed(struct measurements all, int round) {
    FOR_EACH (one, all)
        if (is_running(one) && one->samples.values[round].disturbances) return true;
    return false;
}

static void keep_round(struct measurements all, int round) {
    FOR_EACH (one, all)
        if (is_running(one)) LIST_ADD(one->speeds, sample_tokens(one) / one->samples.values[round].seconds);
}

// Leaves the undisturbed rounds. Where those are fewer than `least`, the first of the others make up the
// number.
static void drop_disturbed_rounds(struct measurements all, int taken, int least) {
    int missing = least, kept = 0;
    for (int round = 0; round < taken; round++) missing -= !is_round_disturbed(all, round);
    FOR_EACH (one, all) one->speeds.count = 0;
    for (int round = 0; round < taken; round++) {
        if (is_round_disturbed(all, round) && missing-- <= 0) continue;
        keep_round(all, round);
        FOR_EACH (one, all)
            if (is_running(one)) one->samples.values[kept] = one->samples.values[round];
        kept++;
    }
    FOR_EACH (one, all) {
        one->samples.count = one->speeds.count;
        one->cell.dropped_samples = taken - kept;
    }
}

static bool is_sustained(const struct measurement *measurement) {
    double seconds = 0;
    FOR_EACH (speed, measurement->speeds) seconds += sample_tokens(measurement) / *speed;
    return seconds >= SUSTAINED_SECONDS;
}

static int least_rounds(const struct workload *workload) {
    return workload->repetitions ? workload->repetitions : LEAST_ROUNDS;
}

static bool needs_clean_round(struct measurements all, struct rounds rounds) {
    const struct workload *workload = all.values->runner->workload;
    int clean = rounds.taken - rounds.dropped;
    if (clean < least_rounds(workload)) return true;
    if (workload->repetitions) return false;
    bool are_tight = clean >= SURE_ROUNDS, are_sustained = true;
    FOR_EACH (one, all) {
        if (!is_running(one)) continue;
        are_tight &= estimate_margin(samples_estimate(one->speeds, 0, SOURCE_MEASURED)) < TIGHT_MARGIN;
        are_sustained &= is_sustained(one);
    }
    double seconds = rounds.seconds - rounds.dropped_seconds;
    return (are_sustained ? !are_tight && clean < MOST_ROUNDS : clean < MOST_BRIEF_ROUNDS) &&
           seconds + seconds / clean < workload->cell_seconds * count_running(all);
}

// Retakes get as much time again as the cell has, and one round at least.
static bool may_retake(struct measurements all, struct rounds rounds) {
    const struct workload *workload = all.values->runner->workload;
    int most = RETAKES_PER_ROUND * (workload->repetitions ? workload->repetitions : MOST_ROUNDS);
    return rounds.dropped <= 1 ||
           (rounds.dropped <= most && rounds.dropped_seconds < workload->cell_seconds * count_running(all));
}

static bool needs_round(struct measurements all, struct rounds rounds) {
    if (is_of_requests(all.values)) return !rounds.taken;
    return count_running(all) && (rounds.taken < least_rounds(all.values->runner->workload) ||
                                  (needs_clean_round(all, rounds) && may_retake(all, rounds)));
}

static void take_sample(struct measurement *measurement) {
    struct read_gauge *gauge = measurement->gauge;
    struct sample sample = {0};
    double gbs_before = gauge ? read_gauge_gbs(gauge) : 0;
    if (!measurement->runner->engine->sample(measurement, &sample)) return;
    if (gauge) sample.gauged_gbs = (gbs_before + read_gauge_gbs(gauge)) / 2;
    LIST_ADD(measurement->samples, sample);
}

// The order reverses after every round that counts, so that a steady drift favours nobody.
static void take_round(struct measurements all, struct rounds *rounds) {
    double start = clock_seconds();
    bool is_reversed = (rounds->taken - rounds->dropped) % 2;
    for (int turn = 0; turn < all.count; turn++) {
        struct measurement *next = &all.values[is_reversed ? all.count - 1 - turn : turn];
        if (is_running(next)) take_sample(next);
    }
    double seconds = clock_seconds() - start;
    rounds->seconds += seconds;
    if (!is_round_disturbed(all, rounds->taken++)) {
        keep_round(all, rounds->taken - 1);
        return;
    }
    rounds->dropped++;
    rounds->dropped_seconds += seconds;
    FOR_EACH (one, all)
        if (one->counters && !is_of_requests(one))
            counters_take(one->counters, one->at->team, NULL, NULL); // to forget them too
}

static void run_rounds(struct measurements all, struct progress *progress) {
    if (!all.values) return;
    struct rounds rounds = {0};
    while (needs_round(all, rounds)) {
        take_round(all, &rounds);
        if (progress) progress_round_done(progress, rounds.taken, rounds.seconds / rounds.taken);
    }
    drop_disturbed_rounds(all, rounds.taken, least_rounds(all.values->runner->workload));
}

static int compare_seconds(const void *left, const void *right) {
    double a = ((const struct sample *)left)->seconds, b = ((const struct sample *)right)->seconds;
    return (a > b) - (a < b);
}

// The diagnosis is of the middle half, so that it explains the median and not a sample that was interrupted.
static struct timed_work sum_middle_samples(struct measurement *measurement, int *passes) {
    struct point point = measurement->at->point;
    int count = measurement->speeds.count, outer = (count + 1) / 4;
    LIST_SORT(measurement->samples, compare_seconds);
    struct timed_work sum = {0};
    for (int index = outer; index < count - outer; index++) {
        work_add(&sum.work, &measurement->samples.values[index].work, 1);
        sum.seconds += measurement->samples.values[index].seconds;
        sum.tokens += sample_tokens(measurement);
        sum.gauged_gbs += measurement->samples.values[index].gauged_gbs / (count - 2 * outer);
        bool counts_passes = is_of_requests(measurement) || measurement->samples.values[index].rounds;
        *passes += counts_passes ? measurement->samples.values[index].passes
                                 : point_passes(point, measurement->runner->workload->batch);
    }
    return sum;
}

// Fewer than half the samples cannot move the median out of the others' range.
static unsigned sample_flags(const struct measurement *measurement) {
    struct samples speeds = measurement->speeds;
    unsigned disturbances = 0;
    int disturbed = 0;
    FOR_EACH (sample, measurement->samples) {
        disturbances |= sample->disturbances;
        disturbed += sample->disturbances != 0;
    }
    if (is_of_requests(measurement)) return disturbances;
    return (2 * disturbed >= speeds.count ? disturbances : 0) | samples_drift(speeds) << FLAG_DRIFT |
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
    if (!is_of_requests(measurement))
        cell->tok_s = samples_estimate(measurement->speeds, samples_run_noise(measurement->speeds, run_noise),
                                       measurement->is_modelled ? SOURCE_MODELLED : SOURCE_MEASURED);
    if (cell->key.phase == PHASE_DECODE) cell->tok_s_per_sequence = cell->tok_s.median / cell->key.parallel;
    if (measurement != first && is_running(first)) cell->ratio = ratio_of(measurement, first, run_noise);
    cell->flags |= sample_flags(measurement);

    int passes = 0;
    struct timed_work timed = sum_middle_samples(measurement, &passes);
    struct operator_work total = work_total(&timed.work);
    // The model's work is not what these CPUs did, where a GPU shared it or experts were left out, and a
    // stand-in does not tell it.
    const struct contender *contender = &measurement->runner->contender;
    bool is_counted = measurement->runner->model && !contender->uses_gpu.is_true &&
                      !contender_has_fewer_experts(contender) && text_is_empty(contender->model.rough);
    cell->work = is_counted ? (struct token_work){total.bytes / timed.tokens,
                                                  work_operations(total) / timed.tokens, SOURCE_DERIVED}
                            : (struct token_work){NAN, NAN, SOURCE_UNAVAILABLE};
    measurement->typical_work = timed.work;
    measurement->runner->engine->end(measurement);
    if (instruments && contender->engine.server)
        instruments_explain_server(instruments, measurement, &timed, is_counted ? passes : 0);
    else if (instruments && is_counted)
        instruments_explain(instruments, measurement, &timed, passes);
    struct timed_work verifying = {measurement->verifying_work, measurement->verifying_seconds, .tokens = 1};
    if (verifying.seconds && cell->ceilings.source)
        cell->speculation.verify_ceiling_share =
            cell_diagnose(&(struct cell){0}, &verifying, &cell->ceilings.of).ceiling_share;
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
        if (one->runner->engine->begin(one) && (one->context || !at->team) && instruments && !counted)
            counted = one;
    if (counted) counted->counters = instruments->counters;
    FOR_EACH (one, all)
        if (instruments && is_running(one)) one->gauge = instruments_open_gauge(instruments, one);
    run_rounds(all, progress);
    FOR_EACH (one, all) read_gauge_close(one->gauge);
    if (counted && is_running(counted))
        finish_cell(counted, all.values, instruments);
    else if (counted)
        counters_take(counted->counters, at->team, NULL, NULL);
    FOR_EACH (one, all)
        if (one != counted && is_running(one)) finish_cell(one, all.values, instruments);

    FOR_EACH (one, all) {
        if (!is_running(all.values)) one->cell.ratio = BLANK(cell).ratio;
        if (!is_running(one))
            one->cell = unmeasured_cell(at->point, runners, one->cell.key.contender, &one->error);
        LIST_ADD(*cells, one->cell);
    }
}
