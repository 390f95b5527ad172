// From a request to the body of a record of `advise` or `cost`.
#include "analysis/advice/internal.h"
#include "analysis/names/names.h"

EMBED_FILE(prices_text, "results/data/prices.json");

struct advice_request advice_request_default(void) {
    struct advice_request request = {.engine = ENGINE_LLAMA_CPP,
                                     .job = job_at_depth(0),
                                     .price = NAN,
                                     .hourly = NAN,
                                     .watts = NAN,
                                     .tok_s = {NAN, NAN},
                                     .warnings = keep(1, sizeof(struct text_list))};
    schema_parse(&assumptions_schema, prices_text, "prices.json", &request.assumptions, &(struct error){0});
    return request;
}

static void note_question(struct advice *advice, const struct advice_request *request) {
    advice->job = request->job;
    advice->parallel = request->parallel;
    advice->kv = kv_type_names[request->kv];
    advice->targets = request->targets;
    advice->assumptions = advice_request_default().assumptions;
    for (int assumed = 0; assumed < ASSUMED_COUNT; assumed++) {
        struct assumption *usual = &advice->assumptions.of[assumed];
        double given = request->assumptions.of[assumed].value;
        if (given != usual->value)
            *usual = (struct assumption){given, usual->title, usual->unit, "", "Given"};
    }
}

static bool advise_on(struct advice *advice, struct deployment *deployment, struct offers offers,
                      struct error *error) {
    const struct advice_request *request = deployment->request;
    const struct sized_model *sized = deployment->sized;
    if (model_is_cut(deployment->model.id))
        return FAIL(error, STATUS_BAD_INPUT, "%s is cut short, so it says nothing about a purchase",
                    deployment->model.name);
    advice->model = (struct advised_model){deployment->model.name, sized->weight_bytes,
                                           sized->model->hparams.trained_context, sized->model->rough.reason};
    advice->engine = deployment->engine;
    deployment->is_strict = true;

    struct candidates candidates = {0};
    FOR_EACH (offer, offers) LIST_ADD(candidates, candidate_assess(deployment, offer));
    advice->candidates = candidates_rank(candidates);
    FOR_EACH (candidate, advice->candidates)
        if (request->engine != ENGINE_MOEBENCH) candidate_add_headroom(candidate, *deployment);
    for (int basis = 0; basis < BASIS_COUNT; basis++)
        LIST_ADD(advice->recommendations, candidates_recommend(advice->candidates, basis));

    set_aside_list(advice, deployment, offers);
    FOR_EACH (record, request->records)
        FOR_EACH (contender, (*record)->sweep.contenders)
            if (!contender_is_whole(contender))
                text_list_add_new(&advice->shortened_models, "%s", contender->model.name);
    advice->models = comparison_of_models(*deployment, advice->candidates);
    advice->comparison = comparison_predict(*deployment, advice->candidates);
    references_add(advice, deployment);
    return true;
}

// Passes over one that is there already, or that has no speed.
static void add_cost(struct candidates *candidates, const struct deployment *deployment,
                     const struct offer *offer) {
    FOR_EACH (earlier, *candidates)
        if (earlier->offer == offer && text_equals(earlier->model, deployment->model.name) &&
            text_equals(earlier->engine, deployment->engine))
            return;
    struct candidate candidate = candidate_assess(deployment, offer);
    if (candidate.speeds[PHASE_PREFILL].tok_s.median > 0 || candidate.speeds[PHASE_DECODE].tok_s.median > 0)
        LIST_ADD(*candidates, candidate);
}

static bool cost_offers(struct advice *advice, struct deployment *deployment, struct offers offers,
                        struct error *error) {
    const struct advice_request *request = deployment->request;
    struct candidates candidates = {0};
    FOR_EACH (offer, offers) {
        if (!offer->runs.count) add_cost(&candidates, deployment, offer);
        FOR_EACH (run, offer->runs)
            FOR_EACH (contender, (*run)->sweep.contenders) {
                struct deployment measured = *deployment;
                if (!request->model) measured.model = contender->model;
                if (request->engine == ENGINE_KIND_COUNT) measured.engine = contender->engine.name;
                add_cost(&candidates, &measured, offer);
            }
    }
    advice->candidates = candidates_rank(candidates);
    set_aside_list(advice, deployment, offers);
    if (advice->candidates.count) return true;
    struct point decode = job_point(request->job, PHASE_DECODE);
    struct text_list reasons = {0};
    FOR_EACH (entry, advice->set_aside)
        text_list_add_new(&reasons, "%.60s: %s", entry->record, entry->reason);
    const char *why = kept_text("%.350s", text_list_join(reasons, "; "));
    bool is_other_question = false;
    FOR_EACH (entry, advice->set_aside) is_other_question |= entry->objection >= OBJECTION_OTHER_MODEL;
    if (reasons.count && !is_other_question)
        return FAIL(error, STATUS_BAD_INPUT, "no speed in the records is evidence. %s", why);
    if (!offers.count)
        return FAIL(error, STATUS_BAD_INPUT,
                    "name a machine: a record, --cpu, --quotes, or its speeds as --prefill and --decode");
    if (!offers.values->runs.count)
        return FAIL(error, STATUS_BAD_INPUT, "--model MODEL is required to predict a speed");
    return FAIL(
        error, STATUS_BAD_INPUT,
        "the records have no such model, engine and cache at or around depth %d; choose theirs with -m, --engine, --kv, --parallel and -d, or measure with `moebench run -d %d`%s%s",
        decode.depth, decode.depth + (request->job.requests ? decode.tokens / 2 : 0), *why ? ". " : "", why);
}

// A model is one whatever its file was called, and a speed that no software could reach is none of it.
static void prepare_records(const struct deployment *deployment) {
    FOR_EACH (record, deployment->request->records) {
        FOR_EACH (contender, (*record)->sweep.contenders)
            contender->model.id = model_id_in_catalogue(contender->model.id);
        record_flag_ceiling(*record, deployment->cpus, NULL, deployment->sized);
    }
}

static bool make(struct advice *advice, const struct advice_request *request, bool is_advice,
                 struct error *error) {
    struct deployment deployment = {request, .model = BLANK(model_facts), .engine = ""};
    struct sized_model sized = {0};
    if (request->model) {
        if (!sized_model_open(&sized, request->model, 0, 0, error)) return false;
        deployment.sized = &sized;
        deployment.model = sized_model_facts(&sized);
        deployment.model.id = model_id_in_catalogue(deployment.model.id);
        deployment.engine = engine_kind_names[ENGINE_LLAMA_CPP];
    }
    if (request->engine != ENGINE_KIND_COUNT) deployment.engine = engine_kind_names[request->engine];
    note_question(advice, request);
    struct offers offers = {0};
    bool is_made = cpu_catalogue_load(request->catalogue, &deployment.cpus, error);
    if (is_made) prepare_records(&deployment);
    is_made = is_made && offers_gather(&deployment, is_advice, &offers, &advice->set_aside, error) &&
              (is_advice ? advise_on : cost_offers)(advice, &deployment, offers, error);
    sized_model_close(&sized);
    return is_made;
}

bool advice_make(struct advice *advice, const struct advice_request *request, struct error *error) {
    return make(advice, request, true, error);
}

bool costs_make(struct advice *advice, const struct advice_request *request, struct error *error) {
    return make(advice, request, false, error);
}
