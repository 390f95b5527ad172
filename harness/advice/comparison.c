#include "harness/advice/comparison.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "engine/model/model.h"
#include "harness/advice/offers.h"
#include "harness/advice/published_lineup.h"
#include "harness/advice/thread_choice.h"
#include "results/record.h"
#include "results/roofline.h"

static const int swept_depths[] = {4096, 8192, 16384, 32768}, swept_sequences[] = {2, 4, 8, 16, 32};
static const char *const yardstick_models[] = {
    "kimi-k2.5:q4_k_s",     "qwen3-235b-a22b:q4_k_m", "gpt-oss-120b:mxfp4", "qwen3-30b-a3b:q4_k_m",
    "llama-3.1-70b:q4_k_m", "llama-3.1-8b:q4_k_m",    "llama-3.2-3b:q4_k_m"};

static const json_t *offer_behind(const json_t *candidate, const json_t *offers) {
    return json_array_get(offers, json_integer_value(field_at(candidate, "offer")));
}

// Between an LRU cache, which a larger stream flushes, and one that keeps whatever every pass reads again.
static json_t *hit_rate_describe(const struct subject *subject, const struct hardware *hardware,
                                 double pass_bytes) {
    double low = subject->weight_bytes <= hardware->cache_bytes,
           high = fmin(1, hardware->cache_bytes / pass_bytes);
    return json_pack("{sf sf sf ss}", "value", (low + high) / 2, "low", low, "high", high, "source",
                     "modelled");
}

static json_t *cell_predict(const struct subject *subject, const struct hardware *hardware,
                            struct query query) {
    struct prediction prediction = query.threads ? predict(subject, hardware, query)
                                                 : predict_at_best_threads(subject, hardware, &query);
    query = query_with_defaults(query, hardware);
    struct demand demand = subject_demand(subject, query);
    struct operator_work work = work_total(&demand.work);
    struct ceilings ceilings = hardware_ceilings(hardware, query.threads);
    double seconds = demand.tokens / prediction.tok_s,
           vector_share = roofline_floor(&work, &ceilings).compute / seconds;
    // clang-format off
    return json_pack("{ss si si sb si si ss si ss so ss ss* sf s{so so}}",
        "phase", phase_names[query.phase], "tokens", query.tokens, "threads", query.threads, "smt", false,
        "depth", query.depth, "parallel", query.sequences, "kv", kv_type_names[query.kv],
        "contender", 0, "status", "ok",
        "tok_s", estimate_describe((struct estimate){prediction.tok_s, prediction.low, prediction.high}, "modelled"),
        "bound", resource_names[prediction.bound], "extrapolation", prediction.extrapolation,
        "effective_gbs", work.bytes / seconds / 1e9,
        "counters", "l3_hit_rate", hit_rate_describe(subject, hardware, work.bytes / demand.passes),
        "vector_utilization", figure_describe(vector_share <= 1 ? vector_share : NAN, "modelled", "operations over the vector peak"));
    // clang-format on
}

static void sweep(json_t *cells, const struct subject *subject, const struct hardware *hardware,
                  struct query start) {
    struct query query = start;
    while ((query.threads = threads_after(query.threads, hardware)))
        json_array_append_new(cells, cell_predict(subject, hardware, query));
    query = start;
    for (int index = 0; index < COUNT_OF(swept_depths) &&
                        (query.depth = swept_depths[index]) <= subject->model->hparams.trained_context;
         index++)
        json_array_append_new(cells, cell_predict(subject, hardware, query));
    query = start;
    for (int index = 0; index < COUNT_OF(swept_sequences) && start.phase == PHASE_DECODE; index++) {
        query.sequences = swept_sequences[index];
        json_array_append_new(cells, cell_predict(subject, hardware, query));
    }
}

static json_t *record_predict(const struct trial *trial, const struct hardware *hardware, const char *name,
                              enum engine_kind engine) {
    json_t *record = record_new("predict"), *cells = json_array(), *machine = hardware_describe(hardware);
    for (int phase = 0; phase < PHASE_COUNT; phase++)
        sweep(cells, trial->subject, hardware,
              (struct query){.engine = engine, .phase = phase, .kv = (int)trial->request->kv});
    json_object_set_new(machine, "cpu", json_string(name));
    char *command =
        predict_command_for(trial->subject, hardware, engine_kind_names[engine], trial->request->kv);
    json_object_update_new(
        record, json_pack("{so so s[{ss s{ss} s{ss}}] so}", "command", json_text("%s", command), "machine",
                          machine, "contenders", "label", engine_kind_names[engine], "model", "name",
                          trial->model, "engine", "name", engine_kind_names[engine], "cells", cells));
    free(command);
    return record;
}

static double request_seconds(const json_t *candidate, struct job job) {
    return field_number(candidate, "first_token_seconds.median") +
           job.output / field_number(candidate, "decode_tok_s.median");
}

// One that meets the targets before any that does not, and one socket before more.
static bool represents_better(const json_t *candidate, const json_t *chosen, struct job job) {
    if (!chosen) return true;
    int order = (int)MAX(standing_of(candidate), STANDING_UNPRICED) -
                (int)MAX(standing_of(chosen), STANDING_UNPRICED);
    if (!order) order = (int)(field_number(candidate, "sockets") - field_number(chosen, "sockets"));
    return order ? order < 0 : request_seconds(candidate, job) < request_seconds(chosen, job);
}

json_t *comparison_predict(const struct trial *trial, const json_t *ranked, const json_t *offers) {
    const json_t *chosen[VENDOR_COUNT + 1] = {0}, *candidate = NULL, **cheapest = &chosen[VENDOR_COUNT];
    struct hardware hardware;
    size_t index = 0;
    json_array_foreach (ranked, index, candidate) {
        if (!offer_hardware(offer_behind(candidate, offers), trial->cpus, &hardware, &(struct error){0}) ||
            !hardware.cpu)
            continue;
        if (represents_better(candidate, chosen[hardware.vendor], trial->request->job))
            chosen[hardware.vendor] = candidate;
        if (!*cheapest && field_at(candidate, "rank")) *cheapest = candidate;
    }
    for (int vendor = 0; vendor < VENDOR_COUNT; vendor++)
        if (chosen[vendor] == *cheapest) *cheapest = NULL;
    json_t *records = json_array();
    for (int at = 0; at < COUNT_OF(chosen); at++) {
        if (!chosen[at] ||
            !offer_hardware(offer_behind(chosen[at], offers), trial->cpus, &hardware, &(struct error){0}))
            continue;
        const char *name = field_text(chosen[at], "name");
        json_array_append_new(records, record_predict(trial, &hardware, name, trial->request->engine));
        if (trial->request->engine != ENGINE_MOEBENCH)
            json_array_append_new(records, record_predict(trial, &hardware, name, ENGINE_MOEBENCH));
    }
    published_lineup_add(records, trial);
    return records;
}

static json_t *model_assess(struct trial trial, const struct subject *subject, const json_t *offer) {
    trial.subject = subject;
    trial.model = subject->name;
    json_t *candidate = candidate_assess(&trial, offer);
    struct model_stats stats = model_stats(subject->model);

    json_object_update_new(candidate, json_pack("{sb sI sI}", "is_moe", subject->model->hparams.experts > 0,
                                                "parameters", (json_int_t)stats.parameters,
                                                "active_parameters", (json_int_t)stats.active_parameters));
    return candidate;
}

json_t *comparison_of_models(const struct trial *trial, const json_t *ranked, const json_t *offers) {
    json_t *models = json_array();
    size_t first = 0;
    while (first < json_array_size(ranked) && !field_at(json_array_get(ranked, first), "machine")) first++;
    if (first == json_array_size(ranked)) return models;
    const json_t *offer = offer_behind(json_array_get(ranked, first), offers);
    struct advice_request plain = *trial->request;
    plain.job = job_at_depth(0);
    plain.parallel = 1;
    plain.targets = (struct targets){0};
    struct trial each = *trial;
    each.request = &plain;
    each.wants_headroom = false;
    json_array_append_new(models, model_assess(each, trial->subject, offer));
    for (int index = 0; index < COUNT_OF(yardstick_models); index++) {
        struct subject subject;
        if (!strcasecmp(yardstick_models[index], trial->model) ||
            !subject_open(&subject, yardstick_models[index], 0, 0, &(struct error){0}))
            continue;
        json_array_append_new(models, model_assess(each, &subject, offer));
        subject_close(&subject);
    }
    return models;
}
