// The timed passes of our own engine.
#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "engine/model/model.h"
#include "harness/run/native.h"
#include "harness/run/native_pages.h"
#include "results/fields.h"
#include "runtime/runtime.h"

// Weights and caches are resident already, so a warm-up has only the caches and the clock rate to settle.
static const double WARM_UP_SECONDS = 0.4, STEADY_CHANGE = 0.03;
static const double HARMLESS_QUEUEING = 0.05, WAKING_SECONDS = 1e-3; // of a sample, and beside that
enum { FIRST_WARM_UP_PROMPT = 16, WARM_UP_GROWTH = 4 };
enum { HARMLESS_FAULTS = 32 }; // in a sample: the harness's own heap and stack grow a little

static bool all_finite(const float *values, size_t count) {
    enum { LANES = 32 };                // a fixed inner loop, which compilers vectorise
    float zeros[LANES] = {0}, zero = 0; // x * 0 is NaN for an x that is not finite
    size_t index = 0;
    for (; index + LANES <= count; index += LANES)
        for (int lane = 0; lane < LANES; lane++) zeros[lane] += values[index + lane] * 0;
    for (; index < count; index++) zero += values[index] * 0;
    for (int lane = 0; lane < LANES; lane++) zero += zeros[lane];
    return zero == 0;
}

static bool check_logits(struct trial *trial, const float *logits, int rows) {
    size_t count = (size_t)rows * trial->contender->model->hparams.vocabulary;
    return all_finite(logits, count) ||
           FAIL(&trial->error, STATUS_FAILED,
                "the model gave NaN or infinite logits, so its speed would mean nothing");
}

static void rewind_context(struct trial *trial) {
    struct native *native = trial->contender->state;
    for (int sequence = 0; sequence < trial->stage->point.parallel; sequence++)
        context_truncate(native->context, sequence, trial->stage->point.depth);
}

static bool time_prompt(struct trial *trial, struct segment prompt, double *seconds) {
    struct native *native = trial->contender->state;
    double start = clock_seconds();
    const float *logits = context_prefill(native->context, trial->stage->team, prompt);
    *seconds = clock_seconds() - start;
    return check_logits(trial, logits, 1);
}

// The tokens after the prefix are new each time, as a new question about the same document is.
static bool time_prompt_with_prefix(struct trial *trial, int tokens, double *seconds) {
    struct native *native = trial->contender->state;
    int depth = trial->stage->point.depth, length = depth + tokens;
    double start = clock_seconds();
    int reused = context_reuse_prefix(native->context, (struct segment){0, length, native->prompt});
    double matching = clock_seconds() - start;
    bool finite = time_prompt(trial, (struct segment){0, length - reused, native->prompt + reused}, seconds);
    *seconds += matching;
    return finite;
}

static bool time_prefill(struct trial *trial, int tokens, double *seconds) {
    struct native *native = trial->contender->state;
    int32_t *prompt = native->prompt + trial->stage->point.depth;
    // A text that is the whole prompt starts at its beginning every time.
    if (trial->contender->workload->text && native->tokens.length == (size_t)tokens) native->tokens.next = 0;
    token_source_take(&native->tokens, prompt, tokens);
    if (trial->stage->point.reuses_prefix) return time_prompt_with_prefix(trial, tokens, seconds);
    return time_prompt(trial, (struct segment){0, tokens, prompt}, seconds);
}

static bool time_decode(struct trial *trial, int tokens, double *seconds) {
    struct native *native = trial->contender->state;
    int sequences = trial->stage->point.parallel;
    for (int sequence = 0; sequence < sequences; sequence++)
        native->segments[sequence] = (struct segment){sequence, 1, native->prompt + sequence};
    *seconds = 0;
    for (int step = 0; step < tokens; step++) {
        token_source_take(&native->tokens, native->prompt, sequences);
        double start = clock_seconds();
        const float *logits =
            context_forward(native->context, trial->stage->team, native->segments, sequences, OUTPUTS_LAST);
        double pass_seconds = clock_seconds() - start;
        *seconds += pass_seconds;
        samples_add(&native->pass_seconds, pass_seconds);
        if (!check_logits(trial, logits, sequences)) return false;
    }
    return true;
}

static bool time_tokens(struct trial *trial, int tokens, double *seconds) {
    rewind_context(trial);
    return (trial->stage->point.phase == PHASE_PREFILL ? time_prefill : time_decode)(trial, tokens, seconds);
}

// Computes the first `length` tokens of a sequence from nothing.
static bool compute_context(struct trial *trial, int sequence, int length, double *seconds) {
    struct native *native = trial->contender->state;
    context_truncate(native->context, sequence, 0);
    token_source_take(&native->tokens, native->prompt, length);
    return time_prompt(trial, (struct segment){sequence, length, native->prompt}, seconds);
}

static bool reach_depth(struct trial *trial) {
    struct native *native = trial->contender->state;
    struct point point = trial->stage->point;
    if (native->filled_depth == point.depth && !point.reuses_prefix) return true;
    native->filled_depth = -1;
    bool computes = point.depth > 0 && (point.reuses_prefix || trial->contender->really_prefills);
    for (int sequence = 0; computes && sequence < point.parallel; sequence++)
        if (!compute_context(trial, sequence, point.depth, &(double){0})) return false;
    if (!computes) context_fill(native->context, trial->stage->team, point.depth);
    if (!point.reuses_prefix) native->filled_depth = point.depth;
    return true;
}

// Runs ever longer samples, until two whole ones agree or the time is up: a slow model gets one short pass.
static bool warm_up(struct trial *trial) {
    struct point point = trial->stage->point;
    int tokens = point.phase == PHASE_PREFILL ? MIN(point.tokens, FIRST_WARM_UP_PROMPT) : 1;
    double start = clock_seconds(), before = 0, seconds = 0;
    while (time_tokens(trial, tokens, &seconds)) {
        if (fabs(seconds - before) < STEADY_CHANGE * seconds || clock_seconds() - start > WARM_UP_SECONDS)
            return true;
        before = tokens == point.tokens ? seconds : 0;
        tokens = MIN(point.tokens, tokens * WARM_UP_GROWTH);
    }
    return false;
}

static void note_experts(void *state, int layer, int tokens, const int32_t *experts) {
    const struct contender *contender = state;
    const struct hparams *hparams = &contender->model->hparams;
    uint8_t *chosen = ((struct native *)contender->state)->chosen + (size_t)layer * hparams->experts;
    for (int index = 0; index < tokens * hparams->experts_used; index++) chosen[experts[index]] = 1;
}

static void run_untimed_pass(void *state) {
    struct trial *trial = state;
    struct point point = trial->stage->point;
    time_tokens(trial, point.phase == PHASE_DECODE ? 1 : MIN(point.tokens, trial->contender->workload->batch),
                &(double){0});
}

bool native_begin(struct trial *trial) {
    struct native *native = trial->contender->state;
    if (!native_ready_context(trial->contender, trial->stage, &trial->error)) return false;
    context_observe(native->context, (struct observer){.routed = note_experts, .state = trial->contender});
    if (!reach_depth(trial) || !warm_up(trial)) return false;
    samples_free(&native->pass_seconds);
    samples_free(&native->cold_seconds);
    native->experts_chosen = native->local_shares = 0;
    trial->timed = (struct timed_cell){
        .context = native->context, .weights = native->weights, .run_pass = run_untimed_pass, .state = trial};
    return true;
}

static void add_queued_time(struct worker *worker, void *nanoseconds) {
    (void)worker;
    struct system_text times = system_read("/proc/thread-self/schedstat"); // running, then queued
    const char *queued = strchr(times.text, ' ');
    if (queued) atomic_fetch_add((atomic_ullong *)nanoseconds, strtoull(queued, NULL, 10));
}

// How long the workers have waited for their CPUs, summed: while one waits, a barrier holds up all.
static double queued_seconds(struct team *team) {
    atomic_ullong nanoseconds = 0;
    team_run(team, add_queued_time, &nanoseconds);
    return (double)nanoseconds * 1e-9;
}

static bool time_watched(struct trial *trial, double *seconds) {
    uint64_t throttled_periods = limits_throttled_periods(THIS_MACHINE);
    double queued = queued_seconds(trial->stage->team);
    struct rusage before, after;
    if (trial->instruments) instruments_start(trial->instruments);
    getrusage(RUSAGE_SELF, &before);
    bool finite = time_tokens(trial, trial->stage->point.tokens, seconds);
    getrusage(RUSAGE_SELF, &after);
    if (trial->instruments) instruments_stop(trial->instruments);
    trial->contended_samples +=
        queued_seconds(trial->stage->team) - queued > HARMLESS_QUEUEING * *seconds + WAKING_SECONDS;
    trial->faulted |=
        after.ru_majflt > before.ru_majflt || after.ru_minflt - before.ru_minflt > HARMLESS_FAULTS;
    trial->throttled |= limits_throttled_periods(THIS_MACHINE) > throttled_periods;
    return finite;
}

bool native_sample(struct trial *trial, struct sample *sample) {
    struct native *native = trial->contender->state;
    const struct hparams *hparams = &trial->contender->model->hparams;
    struct point point = trial->stage->point;
    if (point.reuses_prefix) {
        if (!compute_context(trial, 0, point.depth + point.tokens, &sample->seconds)) return false;
        samples_add(&native->cold_seconds, sample->seconds);
    }
    size_t expert_count = (size_t)hparams->layers * hparams->experts;
    memset(native->chosen, 0, expert_count);
    context_take_work(native->context);
    context_take_local_share(native->context);
    if (!time_watched(trial, &sample->seconds)) return false;
    sample->work = context_take_work(native->context);
    native->local_shares += context_take_local_share(native->context);
    for (size_t index = 0; index < expert_count; index++) native->experts_chosen += native->chosen[index];
    return true;
}

static json_t *prompt_cache_describe(const struct trial *trial) {
    const struct native *native = trial->contender->state;
    struct point point = trial->stage->point;
    double noise = samples_run_noise(trial->speeds, trial->contender->workload->run_noise_percent / 100);
    struct samples reused = {0};
    for (int index = 0; index < trial->speeds.count; index++)
        samples_add(&reused, point.tokens / trial->speeds.values[index]);
    json_t *cache =
        json_pack("{so so sI}", "cold_seconds", samples_describe(native->cold_seconds, noise, "measured"),
                  "reused_seconds", samples_describe(reused, noise, "measured"), "bytes",
                  (json_int_t)model_kv_bytes(trial->contender->model, point.kv, point.depth));
    samples_free(&reused);
    return cache;
}

void native_end(struct trial *trial) {
    const struct native *native = trial->contender->state;
    const struct hparams *hparams = &trial->contender->model->hparams;
    const struct work *work = &trial->timed.work;
    if (work->routed_layers > 0)
        json_object_set_new(trial->cell, "distinct_experts",
                            json_pack("{sf sf si ss}", "per_pass",
                                      work->distinct_experts / work->routed_layers, "per_sample",
                                      native->experts_chosen / trial->speeds.count / routed_layers(hparams),
                                      "of", hparams->experts, "source", "derived"));
    pages_record_reads(native->weights, native->local_shares / trial->speeds.count, trial->cell);
    if (native->pass_seconds.count)
        json_object_set_new(trial->cell, "token_ms",
                            json_pack("{sf sf si ss}", "p50",
                                      1e3 * samples_quantile(native->pass_seconds, 0.5), "p99",
                                      1e3 * samples_quantile(native->pass_seconds, 0.99), "count",
                                      native->pass_seconds.count, "source", "measured"));
    if (native->cold_seconds.count)
        json_object_set_new(trial->cell, "prompt_cache", prompt_cache_describe(trial));
}
