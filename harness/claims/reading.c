#include "harness/claims/reading.h"

#include <math.h>

#include "engine/model/model.h"
#include "harness/claims/figures.h"
#include "harness/shared_options.h"
#include "results/roofline.h"

// The work of one sequence's pass. The routed experts' part is what the pass loses with none of them.
struct split_work {
    double operations, expert_operations, other_bytes, expert_bytes, context_bytes;
};

static struct split_work split_pass(const struct subject *subject, struct pass_size pass) {
    struct model unrouted = *subject->model;
    unrouted.hparams.experts_used = 0;
    struct work all = model_work(subject->model, pass), rest = model_work(&unrouted, pass);
    struct operator_work total = work_total(&all), others = work_total(&rest);
    double context = all.operators[OPERATOR_ATTENTION].bytes;
    return (struct split_work){
        .operations = roofline_operations(&total),
        .expert_operations = roofline_operations(&total) - roofline_operations(&others),
        .other_bytes = (others.bytes - context) * subject->other_scale,
        .expert_bytes = (total.bytes - others.bytes) * subject->expert_scale,
        .context_bytes = context,
    };
}

// A prompt is one pass, with MLA in whichever form is cheaper for it.
struct least_work reading_least_work(const struct reading *reading) {
    struct query query = reading->query;
    int tokens = query.phase == PHASE_PREFILL ? query.tokens : 1;
    enum kv_type kv = reading->kv_scale ? query.kv : KV_Q8_0;
    struct split_work token = split_pass(reading->subject, (struct pass_size){1, 1, query.depth, kv}),
                      pass = tokens == 1 ? token
                                         : split_pass(reading->subject,
                                                      (struct pass_size){1, tokens, query.depth, kv});
    struct least_work work = {
        .operations = pass.expert_operations / tokens,
        .weight_bytes = token.expert_bytes,
        .sequences = query.sequences,
        .tokens_per_pass = tokens * reading->tokens_per_pass,
    };
    if (reading->experts_alone) return work;
    work.operations = pass.operations / tokens;
    work.weight_bytes += token.other_bytes;
    work.context_bytes = token.context_bytes * (reading->kv_scale ? reading->kv_scale : 1);
    return work;
}

static struct prediction scaled(struct prediction prediction, double factor) {
    prediction.tok_s *= factor;
    prediction.low *= factor;
    prediction.high *= factor;
    return prediction;
}

// A pass that checks drafted tokens costs about what a batch of as many sequences does. Drafting is free.
static void predict_speeds(const struct reading *reading, struct speeds *speeds) {
    static const double LONGEST_USEFUL_DRAFT = 8;
    struct query query = reading->query;
    double accepted = fmin(reading->tokens_per_pass,
                           isinf(reading->tokens_per_pass) ? LONGEST_USEFUL_DRAFT : MAX_SEQUENCES);
    query.sequences *= (int)ceil(accepted);
    struct demand demand = subject_demand(reading->subject, query);
    for (int engine = 0; engine < ENGINE_KIND_COUNT; engine++) {
        if (!reading->any_engine && engine != (int)reading->query.engine) continue;
        query.engine = engine;
        struct prediction prediction =
            scaled(prediction_make(&demand, &reading->hardware, query, NULL), accepted / ceil(accepted));
        if (prediction.tok_s <= speeds->expected.tok_s) continue;
        speeds->expected = prediction;
        speeds->engine = engine;
    }
}

static double offload_gain(const struct reading *reading, struct least_work left) {
    struct reading whole = *reading;
    whole.experts_alone = false;
    struct least_work all = reading_least_work(&whole);
    return fmax((all.weight_bytes + all.context_bytes) / left.weight_bytes, all.operations / left.operations);
}

struct speeds reading_speeds(const struct reading *reading) {
    // One honest run in twenty passes the top of the interval, and builds of an engine differ most in
    // prefill.
    static const double BEYOND_INTERVAL[PHASE_COUNT] = {[PHASE_PREFILL] = 1.5, [PHASE_DECODE] = 1.25};
    // Loops that do nothing but read seldom reach more of the theoretical bandwidth.
    static const double REACHABLE_SHARE = 0.9;
    struct speeds speeds = {.work = reading_least_work(reading)};
    speeds.hard = hard_ceiling_find(speeds.work, &reading->hardware, reading->query.threads);
    predict_speeds(reading, &speeds);
    double share = reading->is_per_stream ? 1.0 / reading->query.sequences : 1;
    speeds.ceiling = share * speeds.hard.tok_s;
    struct prediction *expected = &speeds.expected;
    *expected = scaled(*expected, share * (reading->experts_alone ? offload_gain(reading, speeds.work) : 1));
    speeds.believable =
        fmin(BEYOND_INTERVAL[reading->query.phase] * expected->high, REACHABLE_SHARE * speeds.ceiling);
    expected->high = fmin(expected->high, speeds.ceiling);
    expected->tok_s = fmin(expected->tok_s, expected->high);
    expected->low = fmin(expected->low, expected->high);
    return speeds;
}

static void explain_memory(const struct reading *reading, const struct speeds *speeds, json_t *steps) {
    const struct least_work *work = &speeds->work;
    const struct hardware *hardware = &reading->hardware;
    if (isinf(work->tokens_per_pass)) {
        SAY(steps, "Memory: no limit, since a pass may yield any number of tokens.");
        return;
    }
    SAY(steps,
        "Read for a token: (%s of weights + %g x %s of KV cache - %s kept in L2 and L3) / %g in a pass = %s.",
        BYTES(work->weight_bytes), work->sequences, BYTES(work->context_bytes), BYTES(hardware->cache_bytes),
        work->sequences * work->tokens_per_pass, BYTES(speeds->hard.dram_bytes));
    if (isinf(speeds->hard.memory))
        SAY(steps, "Memory: no limit, since %s.",
            hardware->peak_gbs > 0 ? "the caches hold it all" : "its peak is not known");
    else if (hardware->channels && hardware->mts && !field_at(hardware->cpu, "peak_gbs"))
        SAY(steps, "Memory: %d channels x %d MT/s = %s GB/s, over %s = %s tok/s.",
            hardware->sockets * hardware->channels, hardware->mts, SHORT(speeds->hard.gbs),
            BYTES(speeds->hard.dram_bytes), SHORT(speeds->hard.memory));
    else
        SAY(steps, "Memory: %s GB/s, over %s = %s tok/s.", SHORT(speeds->hard.gbs),
            BYTES(speeds->hard.dram_bytes), SHORT(speeds->hard.memory));
}

json_t *reading_arithmetic(const struct reading *reading, const struct speeds *speeds) {
    const struct hard_ceiling *hard = &speeds->hard;
    double ghz = fmax(field_number(reading->hardware.cpu, "max_ghz"), reading->hardware.ghz);
    json_t *steps = json_array();
    SAY(steps, "%s at depth %s on %s%s.", reading->subject->name, count_text(reading->query.depth).text,
        reading->hardware.name, reading->experts_alone ? ", the routed experts alone" : "");
    SAY(steps,
        "Compute: %d cores x %g GHz x %.0f int8 operations a cycle = %s TOPS, over %s GOP for a token = %s tok/s.",
        hard->cores, ghz, hard->gops / hard->cores / ghz, SHORT(hard->gops / 1e3),
        SHORT(speeds->work.operations / 1e9), SHORT(hard->compute));
    explain_memory(reading, speeds, steps);
    if (speeds->ceiling < hard->tok_s)
        SAY(steps, "That leaves %s tok/s for each of %d streams.", SHORT(speeds->ceiling),
            reading->query.sequences);
    return steps;
}
