#include "harness/run/measure.h"

#include <math.h>
#include <stdlib.h>

#include "common/memory.h"
#include "results/fields.h"
#include "results/privacy.h"
#include "runtime/runtime.h"

static const double TIGHT_MARGIN = 0.02; // of the interval from the samples alone
static const double NOISY_SPREAD = 0.05; // between the quartiles

static bool is_running(const struct trial *trial) { return trial->error.status == STATUS_DONE; }

static json_t *new_cell(struct point point, const struct contender *contenders, int index) {
    const json_t *description = contenders[index].description;
    json_t *cell = point_describe(point);
    json_object_update_new(cell, json_pack("{sO? si sO? ss}", "isa", field_at(description, "engine.isa"),
                                           "contender", index, "engine", field_at(description, "engine.name"),
                                           "status", "ok"));
    return cell;
}

json_t *unmeasured_cell(struct point point, const struct contender *contenders, int index,
                        const struct error *cause) {
    json_t *cell = new_cell(point, contenders, index);
    json_object_set_new(cell, "status", json_string(cause->status == STATUS_UNABLE ? "skipped" : "failed"));
    json_object_set_new(cell, "reason", json_without_paths(cause->message));
    return cell;
}

static double sample_tokens(const struct trial *trial) {
    return (double)trial->stage->point.tokens * trial->stage->point.parallel;
}

static void take_sample(struct trial *trial) {
    struct sample sample = {0};
    if (!trial->contender->engine->sample(trial, &sample)) return;
    trial->samples = reallocate(trial->samples, trial->speeds.count + 1, sizeof sample);
    trial->samples[trial->speeds.count] = sample;
    samples_add(&trial->speeds, sample_tokens(trial) / sample.seconds);
}

static int compare_seconds(const void *left, const void *right) {
    double a = ((const struct sample *)left)->seconds, b = ((const struct sample *)right)->seconds;
    return (a > b) - (a < b);
}

// The diagnosis is of the middle half, so that it explains the median and not a sample that was interrupted.
static void sum_middle_samples(struct trial *trial) {
    int count = trial->speeds.count, outer = (count + 1) / 4;
    qsort(trial->samples, count, sizeof *trial->samples, compare_seconds);
    for (int index = outer; index < count - outer; index++) {
        work_add(&trial->timed.work, &trial->samples[index].work, 1);
        trial->timed.seconds += trial->samples[index].seconds;
        trial->timed.tokens += sample_tokens(trial);
        trial->timed.passes += point_passes(trial->stage->point, trial->contender->workload->batch);
    }
}

static bool needs_round(const struct trial *trials, int count, int rounds, double seconds) {
    const struct workload *workload = trials->contender->workload;
    int running = 0;
    bool are_tight = rounds >= SURE_ROUNDS;
    for (const struct trial *trial = trials; trial < trials + count; trial++) {
        running += is_running(trial);
        if (are_tight && is_running(trial))
            are_tight = estimate_margin(samples_estimate(trial->speeds, 0)) < TIGHT_MARGIN;
    }
    if (!running) return false;
    if (workload->repetitions) return rounds < workload->repetitions;
    if (rounds < LEAST_ROUNDS) return true;
    return !are_tight && rounds < MOST_ROUNDS &&
           seconds + seconds / rounds < workload->cell_seconds * running;
}

// The order reverses every round, so that a steady drift favours nobody.
static void run_rounds(struct trial *trials, int count, struct progress *progress) {
    double start = clock_seconds();
    for (int rounds = 0; needs_round(trials, count, rounds, clock_seconds() - start); rounds++) {
        for (int turn = 0; turn < count; turn++) {
            struct trial *trial = &trials[rounds % 2 ? count - 1 - turn : turn];
            if (is_running(trial)) take_sample(trial);
        }
        if (progress) progress_round_done(progress, rounds + 1, (clock_seconds() - start) / (rounds + 1));
    }
}

static json_t *flags_of(const struct trial *trial) {
    struct samples speeds = trial->speeds;

    const struct {
        const char *name;
        bool is_raised;
    } flags[] = {
        {"drift", samples_drift(speeds)},
        {"page_faults", trial->faulted},
        {"throttled", trial->throttled},
        {"contended", 2 * trial->contended_samples >= speeds.count},
        {"noisy", samples_spread(speeds) > NOISY_SPREAD},
        {"one_sample", speeds.count == 1},
    };
    json_t *raised = json_array();
    for (int index = 0; index < COUNT_OF(flags); index++)
        if (flags[index].is_raised) json_array_append_new(raised, json_string(flags[index].name));
    return raised;
}

// Pairing cancels the host's slow changes, but not where each contender's memory lies: half the noise stays.
static json_t *ratio_describe(const struct trial *trial, const struct trial *first, double run_noise) {
    struct samples ratios = {0};
    for (int round = 0; round < trial->speeds.count; round++)
        samples_add(&ratios, trial->speeds.values[round] / first->speeds.values[round]);
    bool is_modelled = field_equals(trial->cell, "tok_s.source", "modelled") ||
                       field_equals(first->cell, "tok_s.source", "modelled");
    double noise = trial->is_unpaired || first->is_unpaired ? M_SQRT2 * run_noise : run_noise / 2;
    json_t *ratio = samples_describe(ratios, noise, is_modelled ? "modelled" : "measured");
    samples_free(&ratios);
    return ratio;
}

static json_t *work_describe(const struct timed_cell *timed) {
    struct operator_work total = work_total(&timed->work);
    return json_pack("{sf sf ss}", "bytes_per_token", total.bytes / timed->tokens, "operations_per_token",
                     operations_of(total) / timed->tokens, "source", "derived");
}

static void describe_trial(struct trial *trial, const struct trial *first) {
    json_t *cell = trial->cell;
    struct point point = trial->stage->point;
    double run_noise = trial->contender->workload->run_noise_percent / 100;
    sum_middle_samples(trial);
    json_object_set_new(
        cell, "tok_s",
        samples_describe(trial->speeds, samples_run_noise(trial->speeds, run_noise), trial->source));
    if (point.phase == PHASE_DECODE)
        json_object_set_new(cell, "tok_s_per_sequence",
                            json_real(field_number(cell, "tok_s.median") / point.parallel));
    if (trial != first && is_running(first))
        json_object_set_new(cell, "ratio", ratio_describe(trial, first, run_noise));
    json_object_set_new(cell, "flags", flags_of(trial));
    json_object_set_new(cell, "work", work_describe(&trial->timed));
    trial->contender->engine->end(trial);
}

// The instruments follow one trial through its samples. They explain the others afterwards.
static void explain_trials(struct trial *trials, int count, struct instruments *instruments) {
    for (struct trial *trial = trials; trial < trials + count; trial++)
        if (trial->instruments)
            instruments_end_cell(instruments, is_running(trial) ? &trial->timed : NULL, trial->cell);
    for (struct trial *trial = trials; trial < trials + count; trial++) {
        if (trial->instruments || !is_running(trial)) continue;
        instruments_begin_cell(instruments, trial->stage->team, &trial->stage->placement);
        instruments_end_cell(instruments, &trial->timed, trial->cell);
    }
}

void measure_stage(const struct stage *stage, struct contender *contenders, int count,
                   struct instruments *instruments, struct progress *progress, json_t *cells) {
    struct trial *trials = allocate(count, sizeof *trials), *followed = NULL;
    for (int index = 0; index < count; index++) {
        struct trial *trial = &trials[index];
        *trial = (struct trial){&contenders[index], stage, .cell = new_cell(stage->point, contenders, index),
                                .source = "measured"};
        if (trial->contender->engine->begin(trial) && !followed && trial->timed.context) followed = trial;
    }
    if (instruments && followed) {
        followed->instruments = instruments;
        instruments_begin_cell(instruments, stage->team, &stage->placement);
    }
    run_rounds(trials, count, progress);
    for (int index = 0; index < count; index++)
        if (is_running(&trials[index])) describe_trial(&trials[index], trials);
    if (instruments) explain_trials(trials, count, instruments);
    for (int index = 0; index < count; index++) {
        struct trial *trial = &trials[index];
        json_array_append_new(cells, is_running(trial)
                                         ? json_incref(trial->cell)
                                         : unmeasured_cell(stage->point, contenders, index, &trial->error));
        json_decref(trial->cell);
        samples_free(&trial->speeds);
        free(trial->samples);
    }
    free(trials);
}
