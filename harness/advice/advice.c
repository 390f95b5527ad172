#include "harness/advice/advice.h"

#include <stdlib.h>
#include <string.h>

#include "harness/advice/comparison.h"
#include "harness/advice/offers.h"
#include "harness/advice/references.h"
#include "harness/cpu_options.h"
#include "results/evidence.h"

static json_t *optional(double value) { return value ? json_real(value) : NULL; }

static json_t *request_describe(const struct advice_request *request) {
    struct job job = request->job;
    struct targets targets = request->targets;
    // clang-format off
    return json_pack("{s{sI si si si} so* ss s{so* so* so* so*} so}",
        "job", "requests", (json_int_t)llround(job.requests), "input", job.input, "output", job.output, "prefix", job.prefix,
        "parallel", request->parallel ? json_integer(request->parallel) : NULL,
        "kv", kv_type_names[request->kv],
        "targets", "min_decode", optional(targets.min_decode), "max_first_token", optional(targets.max_first_token),
                   "max_hours", optional(targets.max_hours), "budget", optional(targets.budget),
        "assumptions", terms_describe(&request->terms));
    // clang-format on
}

static json_t *shortened_models(const json_t *records) {
    json_t *names = json_object(), *record = NULL, *contender = NULL;
    size_t index = 0, at = 0;
    json_array_foreach (records, index, record) {
        json_array_foreach (field_at(record, "contenders"), at, contender)
            if (!contender_is_whole(contender))
                json_object_set_new(names, field_text(contender, "model.name"), json_null());
    }
    json_t *list = json_array();
    const char *name = NULL;
    json_object_foreach (names, name, contender) json_array_append_new(list, json_string(name));
    json_decref(names);
    return list;
}

static json_t *rank_offers(const struct trial *trial, const json_t *offers) {
    json_t *candidates = json_array();
    for (size_t index = 0; index < json_array_size(offers); index++) {
        json_t *candidate = candidate_assess(trial, json_array_get(offers, index));
        json_object_set_new(candidate, "offer", json_integer((json_int_t)index));
        json_array_append_new(candidates, candidate);
    }
    json_t *ranked = candidates_rank(candidates);
    json_decref(candidates);
    return ranked;
}

static void advise_on(json_t *record, const struct trial *trial, const json_t *offers,
                      const json_t *records) {
    json_t *ranked = rank_offers(trial, offers);
    json_object_update_new(record, json_pack("{s{ss sf si} ss}", "model", "name", trial->model,
                                             "weight_bytes", trial->subject->weight_bytes, "trained_context",
                                             trial->subject->model->hparams.trained_context, "engine",
                                             trial->engine));
    json_object_update_new(record, request_describe(trial->request));
    // clang-format off
    json_object_update_new(record, json_pack("{so sO so so so so}",
        "recommendations", recommendations_describe(ranked),
        "candidates", ranked,
        "shortened_models", shortened_models(records),
        "references", references_for(trial->model),
        "models", comparison_of_models(trial, ranked, offers),
        "comparison", comparison_predict(trial, ranked, offers)));
    // clang-format on
    for (size_t index = 0; index < json_array_size(ranked); index++)
        json_object_del(json_array_get(ranked, index), "offer");
    json_decref(ranked);
}

bool advice_make(json_t *record, const struct advice_request *request, const json_t *records,
                 struct error *error) {
    struct subject subject;
    if (!subject_open(&subject, request->model, 0, 0, error)) return false;
    json_t *name = json_text("%s", subject.name), *cpus = cpus_load(request->catalogue, error);
    json_t *offers = cpus ? offers_gather(request, records, cpus, true, error) : NULL;
    bool made = offers && (subject.model->hparams.layers == subject.model->full_layers ||
                           FAIL(error, STATUS_BAD_INPUT,
                                "%s is cut short, so it says nothing about a purchase", subject.name));
    if (made)
        advise_on(record,
                  &(struct trial){request, cpus, json_string_value(name), engine_kind_names[request->engine],
                                  &subject, true, request->engine != ENGINE_MOEBENCH},
                  offers, records);
    json_decref(offers);
    json_decref(cpus);
    json_decref(name);
    subject_close(&subject);
    return made;
}

static bool has_speed(const json_t *candidate) {
    return field_number(candidate, "prefill_tok_s.median") > 0 ||
           field_number(candidate, "decode_tok_s.median") > 0;
}

static void add_cost(json_t *candidates, const struct trial *trial, const json_t *offer) {
    json_t *candidate = candidate_assess(trial, offer);
    if (has_speed(candidate)) json_array_append(candidates, candidate);
    json_decref(candidate);
}

// For each model and engine that ran on the machine, unless the request names one.
static void add_measured_costs(json_t *candidates, struct trial trial, const json_t *offer) {
    const struct advice_request *request = trial.request;
    json_t *seen = json_object(), *run = NULL, *contender = NULL;
    size_t index = 0, at = 0;
    json_array_foreach (field_at(offer, "runs"), index, run) {
        json_array_foreach (field_at(run, "contenders"), at, contender) {
            if (!request->model) trial.model = field_text(contender, "model.name");
            if (request->engine == ENGINE_KIND_COUNT) trial.engine = field_text(contender, "engine.name");
            json_t *key = json_text("%s\n%s", trial.model, trial.engine);
            if (!json_object_get(seen, json_string_value(key))) add_cost(candidates, &trial, offer);
            json_object_set_new(seen, json_string_value(key), key);
        }
    }
    json_decref(seen);
}

static bool cost_offers(json_t *record, const struct trial *trial, const json_t *offers,
                        struct error *error) {
    json_t *candidates = json_array(), *offer = NULL;
    size_t index = 0;
    json_array_foreach (offers, index, offer) {
        if (json_array_size(field_at(offer, "runs")))
            add_measured_costs(candidates, *trial, offer);
        else
            add_cost(candidates, trial, offer);
    }
    json_t *ranked = candidates_rank(candidates);
    json_decref(candidates);
    json_object_update_new(record, request_describe(trial->request));
    json_object_set_new(record, "candidates", ranked);
    if (json_array_size(ranked)) return true;
    if (!json_array_size(offers))
        return FAIL(error, STATUS_BAD_INPUT,
                    "name a machine: a record, --cpu, --quotes, or its speeds as --prefill and --decode");
    if (!json_array_size(field_at(json_array_get(offers, 0), "runs")))
        return FAIL(error, STATUS_BAD_INPUT, "--model MODEL is required to predict a speed");
    struct job job = trial->request->job;
    return FAIL(
        error, STATUS_BAD_INPUT,
        "the records have no such model, engine and cache at or around depth %d; choose theirs with -m, --engine, --kv, --parallel and -d, or measure with `moebench run -d %d`",
        job_span(job, PHASE_DECODE).depth,
        job_span(job, PHASE_DECODE).depth + job.output / 2 * (job.requests > 0));
}

bool costs_make(json_t *record, const struct advice_request *request, const json_t *records,
                struct error *error) {
    struct subject subject = {0};
    if (request->model && !subject_open(&subject, request->model, 0, 0, error)) return false;
    json_t *name = json_text("%s", request->model ? subject.name : ""),
           *cpus = cpus_load(request->catalogue, error);
    json_t *offers = cpus ? offers_gather(request, records, cpus, false, error) : NULL;
    const char *engine = request->engine != ENGINE_KIND_COUNT ? engine_kind_names[request->engine]
                         : request->model                     ? engine_kind_names[ENGINE_LLAMA_CPP]
                                                              : "";
    bool made = offers && cost_offers(record,
                                      &(struct trial){request, cpus, json_string_value(name), engine,
                                                      request->model ? &subject : NULL, false, false},
                                      offers, error);
    json_decref(offers);
    json_decref(cpus);
    json_decref(name);
    if (request->model) subject_close(&subject);
    return made;
}
