// A claim is read twice: as kindly and as harshly as its words allow. It is impossible or implausible only at
// its best, plausible only at its worst, and underspecified between.
#include "harness/claims/speed.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "engine/model/model.h"
#include "harness/claims/assumptions.h"
#include "harness/claims/figures.h"
#include "harness/claims/reading.h"
#include "harness/shared_options.h"
#include "results/privacy.h"
#include "results/verdict.h"

enum { SMALLEST_BATCH = 2, LARGEST_BATCH = 64 }; // of a claim that says "batched" and no more
static const char SMALLEST_QUANT[] = "iq1_s", USUAL_QUANT[] = "q4_k_m", LARGEST_QUANT[] = "f16";

struct trial {
    const struct claim *claim;
    struct catalogues *catalogues;
    enum phase phase;
    double claimed;
    struct reading best, worst; // a subject is NULL for an unknown model, and a CPU for an unknown machine
    bool lacks_essentials;      // the CPU, the model or its size
    bool has_no_ceiling;        // a GPU may have done all the work
    json_t *missing, *judged;
};

// A message up to its advice.
static void miss(struct trial *trial, const struct error *cause) {
    json_t *message = json_without_paths(cause->message);
    SAY(trial->missing, "%.*s", (int)strcspn(json_string_value(message), ";"), json_string_value(message));
    json_decref(message);
    trial->lacks_essentials = true;
}

static void read_machine(struct trial *trial) {
    struct error cause;
    if (!claim_hardware(trial->claim, trial->catalogues, false, &trial->worst.hardware, &cause) ||
        !claim_hardware(trial->claim, trial->catalogues, true, &trial->best.hardware, &cause)) {
        trial->best.hardware = trial->worst.hardware = (struct hardware){0};
        miss(trial, &cause);
    } else if (trial->best.hardware.mts != trial->worst.hardware.mts) {
        SAY(trial->missing, "the memory speed is not stated (%d to %d MT/s)", trial->worst.hardware.mts,
            trial->best.hardware.mts);
    }
}

// A file's size says as much as its quantisation does.
static void read_model(struct trial *trial) {
    const struct claim *claim = trial->claim;
    struct error cause, ignored;
    const struct subject *subject = claim_subject(claim, trial->catalogues, NULL, &cause);
    if (!subject && claim->run.file_bytes > 0)
        subject = claim_subject(claim, trial->catalogues, USUAL_QUANT, &ignored);
    trial->best.subject = trial->worst.subject = subject;
    if (subject) return;
    miss(trial, &cause);
    trial->worst.subject = claim_subject(claim, trial->catalogues, LARGEST_QUANT, &ignored);
    if (trial->worst.subject)
        trial->best.subject = claim_subject(claim, trial->catalogues, SMALLEST_QUANT, &ignored);
}

static void read_workload(struct trial *trial, struct reading *reading) {
    const struct claim *claim = trial->claim;
    bool is_best = reading == &trial->best, decodes = trial->phase == PHASE_DECODE;
    bool is_modelled = claim_query(claim, trial->phase, &reading->hardware, &reading->query);
    reading->any_engine = !is_modelled && (is_best || *claim->run.engine);
    reading->kv_scale = *claim->run.kv ? claim_kv_scale(claim) : 0;
    reading->is_per_stream = decodes && claim->is_per_stream;
    reading->tokens_per_pass = decodes ? claim->tokens_per_pass : 1;
    if (isnan(reading->tokens_per_pass)) reading->tokens_per_pass = is_best ? INFINITY : 1;
    if (decodes && claim->is_batched && !(claim->run.sequences > 0))
        reading->query.sequences = is_best == claim->is_per_stream ? SMALLEST_BATCH : LARGEST_BATCH;
    if (!is_best && isnan(claim->run.depth) && field_at(claim->row, "context_allocated"))
        reading->query.depth = (int)fmin(field_number(claim->row, "context_allocated"), MAX_TOKENS);
}

// A GPU prefills with weights that it fetches from the host, wherever they are kept.
static void read_offload(struct trial *trial) {
    enum offload offload = trial->claim->offload;
    if (offload == OFFLOAD_NONE) return;
    trial->best.experts_alone = offload == OFFLOAD_ALL_BUT_EXPERTS && trial->phase == PHASE_DECODE &&
                                trial->best.subject && trial->best.subject->model->hparams.experts;
    trial->has_no_ceiling = !trial->best.experts_alone;
    SAY(trial->missing, "a GPU did %s",
        trial->has_no_ceiling ? "an unknown share of the work" : "the rest at an unknown speed");
}

static void read_both_ways(struct trial *trial) {
    const struct reading *best = &trial->best, *worst = &trial->worst;
    read_machine(trial);
    read_model(trial);
    read_workload(trial, &trial->best);
    read_workload(trial, &trial->worst);
    read_offload(trial);
    if (best->query.depth != worst->query.depth)
        SAY(trial->missing, "how much of the %s context was filled is not stated",
            count_text(worst->query.depth).text);
    if (best->query.sequences != worst->query.sequences)
        SAY(trial->missing, "the batch size is not stated (%d to %d taken)", SMALLEST_BATCH, LARGEST_BATCH);
    if (isinf(best->tokens_per_pass))
        SAY(trial->missing, "the tokens that a speculative pass yields are not stated");
    if (best->any_engine != worst->any_engine) SAY(trial->missing, "the engine is not stated");
}

static void leave_open(struct trial *trial, double low, double high, json_t *consequence) {
    char *missing = sentences_join(trial->missing, ", and ");
    if (isfinite(low))
        json_object_set_new(trial->judged, "range", interval_describe(NAN, low, high, "modelled"));
    verdict_give(trial->judged, VERDICT_UNDERSPECIFIED,
                 json_text("%s%s%s", missing, consequence ? ": " : "",
                           consequence ? json_string_value(consequence) : ""));
    json_decref(consequence);
    free(missing);
}

static void judge_without_machine(struct trial *trial) {
    double low = INFINITY, high = 0;
    struct reading reading = trial->best;
    struct demand demand = subject_demand(reading.subject, reading.query);
    const char *name = NULL;
    json_t *cpu = NULL;
    json_object_foreach ((json_t *)trial->catalogues->cpus, name, cpu) {
        struct hardware hardware;
        if (!hardware_from_cpu(cpu, (struct fit_out){0}, &hardware, &(struct error){0})) continue;
        struct query query = reading.query;
        query.threads = query.threads ? MIN(query.threads, hardware.cores) : hardware.cores;
        double tok_s = prediction_make(&demand, &hardware, query, NULL).tok_s /
                       (reading.is_per_stream ? query.sequences : 1);
        low = fmin(low, tok_s);
        high = fmax(high, tok_s);
    }
    struct least_work work = reading_least_work(&reading);
    double total = trial->claimed * (reading.is_per_stream ? work.sequences : 1);
    double bytes = (work.weight_bytes / work.sequences + work.context_bytes) / work.tokens_per_pass;
    leave_open(
        trial, low, high,
        json_text(
            "it takes at least %s/s and %s TOPS, and one socket of the catalogue's CPUs gives %s to %s tok/s",
            BYTES(total * bytes), SHORT(total * work.operations / 1e12), SHORT(low), SHORT(high)));
}

static void judge_without_model(struct trial *trial) {
    double low = INFINITY, high = 0;
    struct reading reading = trial->worst;
    struct claim other = *trial->claim;
    other.run.file_bytes = NAN;
    for (int index = 0; (other.run.model = catalogue_model_at(index)); index++) {
        reading.subject = claim_subject(&other, trial->catalogues, USUAL_QUANT, &(struct error){0});
        if (!reading.subject) continue;
        double tok_s = reading_speeds(&reading).expected.tok_s;
        low = fmin(low, tok_s);
        high = fmax(high, tok_s);
    }
    struct hard_ceiling hard =
        hard_ceiling_find((struct least_work){1, 0, 0, 1, 1}, &trial->best.hardware, reading.query.threads);
    double passes = trial->claimed / (reading.is_per_stream ? 1 : trial->best.query.sequences) /
                    trial->best.tokens_per_pass;
    bool by_bytes = trial->phase == PHASE_DECODE && passes > 0 && hard.gbs > 0;
    leave_open(
        trial, low, high,
        json_text(
            "the CPU allows it for a model that %s up to %s%s for a token, and gives the catalogue's models %s to %s tok/s at 4 bits",
            by_bytes ? "reads" : "computes",
            by_bytes ? BYTES(1e9 * hard.gbs / passes + hard.cache_bytes) : SHORT(hard.gops / trial->claimed),
            by_bytes ? "" : " GOP", SHORT(low), SHORT(high)));
}

static json_t *impossible_reason(const struct trial *trial, const struct speeds *best) {
    const struct hard_ceiling *hard = &best->hard;
    const struct hardware *hardware = &trial->best.hardware;
    double excess = trial->claimed / best->ceiling;
    bool second_socket_would_do = !(trial->claim->run.sockets > 0) && hardware->sockets == 1 && excess <= 2 &&
                                  field_number(hardware->cpu, "most_sockets") != 1;
    const char *aside = second_socket_would_do ? " on the one socket that is assumed" : "";
    if (hard->compute < hard->memory)
        return json_text(
            "%s tok/s takes %s TOPS, and %d cores have %s at the boost clock: the ceiling is %s tok/s%s",
            SHORT(trial->claimed), SHORT(excess * hard->gops / 1e3), hard->cores, SHORT(hard->gops / 1e3),
            SHORT(best->ceiling), aside);
    return json_text("%s tok/s takes %s GB/s, and the memory has %s in theory: the ceiling is %s tok/s%s",
                     SHORT(trial->claimed), SHORT(excess * hard->gbs), SHORT(hard->gbs), SHORT(best->ceiling),
                     aside);
}

static void judge_against_speeds(struct trial *trial) {
    struct speeds best = reading_speeds(&trial->best),
                  worst = json_array_size(trial->missing) ? reading_speeds(&trial->worst) : best;
    double claimed = trial->claimed, low = fmin(worst.expected.low, best.expected.low),
           high = fmax(worst.expected.high, best.expected.high);
    bool holds_at_worst = !trial->lacks_essentials && claimed <= worst.believable;
    const struct speeds *shown = holds_at_worst ? &worst : &best;
    const struct prediction *expected = &shown->expected;
    const char *engine = engine_kind_names[shown->engine];
    json_t *judged = trial->judged,
           *prediction = interval_describe(expected->tok_s, expected->low, expected->high, "modelled");
    json_object_update_new(prediction,
                           json_pack("{ss ss*}", "engine", engine, "extrapolated", expected->extrapolation));
    json_object_set_new(judged, "expected", prediction);
    if (!trial->has_no_ceiling) {
        json_object_set_new(judged, "ceiling", amount_describe(best.ceiling, "tok/s", "derived"));
        json_object_set_new(judged, "arithmetic", reading_arithmetic(&trial->best, &best));
    }
    if (claimed > best.ceiling && !trial->has_no_ceiling)
        verdict_give(judged, VERDICT_IMPOSSIBLE, impossible_reason(trial, &best));
    else if (holds_at_worst)
        verdict_give(judged, VERDICT_PLAUSIBLE,
                     json_text("%s tok/s is %s the %s to %s expected of %s", SHORT(claimed),
                               claimed < expected->low    ? "below"
                               : claimed > expected->high ? "a little above"
                                                          : "within",
                               SHORT(expected->low), SHORT(expected->high), engine));
    else if (trial->has_no_ceiling)
        leave_open(trial, low, INFINITY,
                   json_text("the CPU alone would give %s to %s tok/s", SHORT(low), SHORT(high)));
    else if (claimed > best.believable)
        verdict_give(
            judged, VERDICT_IMPLAUSIBLE,
            json_text(
                "%s tok/s is %.0f%% of the hard ceiling, and %s times the %s expected of %s; up to %s would be believed",
                SHORT(claimed), 100 * claimed / best.ceiling, SHORT(claimed / expected->tok_s),
                SHORT(expected->tok_s), engine, SHORT(best.believable)));
    else
        leave_open(trial, low, high, json_text("that leaves %s to %s tok/s", SHORT(low), SHORT(high)));
}

static json_t *judge_phase(const struct claim *claim, struct catalogues *catalogues, enum phase phase) {
    struct trial trial = {claim, catalogues, phase, claim->run.tok_s[phase], .missing = json_array()};
    trial.judged =
        json_pack("{ss ss ss so so}", "phase", phase_names[phase], "verdict", "", "reason", "", "claimed",
                  amount_describe(trial.claimed, "tok/s", "published"), "missing", trial.missing);
    read_both_ways(&trial);
    if (trial.best.subject && trial.best.hardware.cpu)
        judge_against_speeds(&trial);
    else if (trial.best.subject)
        judge_without_machine(&trial);
    else if (trial.best.hardware.cpu)
        judge_without_model(&trial);
    else
        leave_open(&trial, NAN, NAN, json_string("that leaves any speed"));
    return trial.judged;
}

void speed_claim_judge(const struct claim *claim, struct catalogues *catalogues, json_t *judged) {
    struct hardware hardware;
    bool is_known = claim_hardware(claim, catalogues, true, &hardware, &(struct error){0});
    json_t *phases = json_array();
    for (int phase = 0; phase < PHASE_COUNT; phase++)
        if (claim->run.tok_s[phase] > 0) json_array_append_new(phases, judge_phase(claim, catalogues, phase));
    json_object_update_new(judged, json_pack("{so so}", "assumptions",
                                             claim_assumptions(claim, is_known ? &hardware : NULL), "phases",
                                             phases));
}
