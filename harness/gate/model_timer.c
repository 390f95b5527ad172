#include "harness/gate/model_timer.h"

#include <string.h>

#include "harness/gate/outputs.h"
#include "harness/run/native.h"
#include "harness/shared_options.h"
#include "results/fields.h"

// Our engine's samples are as short as is realistic, so that a pair meets the same machine. A llama-bench
// starts afresh for each, which a longer one repays.
static const int native_tokens[PHASE_COUNT] = {64, 1}, external_tokens[PHASE_COUNT] = {256, 32};
enum { CHECKED_PASSES = 5, CHECKED_TOKENS = 48 };

static bool is_native(const struct model_timer *timer) { return !strcmp(timer->engine.program, "moebench"); }

bool model_timer_start(struct model_timer *timer, struct error *error) {
    const int *tokens = is_native(timer) ? native_tokens : external_tokens;
    timer->workload = (struct workload){
        .batch = DEFAULT_BATCH, .layers = timer->layers, .seed = 1, .isa = timer->isa, .routing = "model"};
    int_list_add(&timer->workload.prompt_tokens, tokens[PHASE_PREFILL]);
    int_list_add(&timer->workload.new_tokens, tokens[PHASE_DECODE]);
    for (int phase = 0; phase < PHASE_COUNT; phase++)
        timer->points[phase] = (struct point){phase, tokens[phase], timer->threads, .parallel = 1};
    struct lineup_options options = {
        .models = {1, &timer->model}, .engine_count = 1, .engines = {timer->engine}};
    if (!lineup_open(&timer->lineup, options, &timer->workload, error) ||
        !placement_choose(timer->topology, timer->threads, false, PLACEMENT_SPREAD, &timer->stage.placement,
                          error))
        return false;
    timer->venue = (struct venue){
        timer->topology, {PHASE_COUNT, timer->points}, timer->threads, timer->stage.placement.nodes};
    timer->trial = (struct trial){timer->lineup.contenders, &timer->stage, .cell = json_object()};
    if (!lineup_fit(&timer->lineup, &timer->venue, timer->memory_bytes, error)) return false;
    return !field_at(timer->lineup.contenders->description, "model.extrapolated_from_layers") ||
           FAIL(error, STATUS_UNABLE, "the model does not fit in memory: cut it short with --layers");
}

json_t *model_timer_case_name(const struct model_timer *timer, enum phase phase) {
    const char *slash = strrchr(timer->model, '/');
    return json_text("%s/%s/%d-layers/t%d", phase_names[phase], slash ? slash + 1 : timer->model,
                     timer->lineup.contenders->model->hparams.layers,
                     phase == PHASE_PREFILL ? timer->points[phase].tokens : 1);
}

// The logits after fixed prompts, or after fixed tokens that are decoded one by one behind the first prompt.
static void add_logits(struct model_timer *timer, json_t *outputs) {
    const struct contender *contender = timer->lineup.contenders;
    struct context *context = ((struct native *)contender->state)->context;
    int vocabulary = contender->model->hparams.vocabulary;
    for (int pass = 0; pass < CHECKED_PASSES; pass++) {
        int32_t tokens[CHECKED_TOKENS];
        for (int index = 0; index < CHECKED_TOKENS; index++)
            tokens[index] = (int32_t)(random_at(pass, index) % vocabulary);
        bool decodes = timer->stage.point.phase == PHASE_DECODE && pass > 0;
        if (!decodes) context_truncate(context, 0, 0);
        struct segment segment = {0, decodes ? 1 : CHECKED_TOKENS, tokens};
        outputs_add_row(outputs, context_prefill(context, timer->stage.team, segment), vocabulary);
    }
}

// A team lives for one request alone: its idle threads would spin on the cores that the other build needs.
static bool begin_turn(struct model_timer *timer, struct error *error) {
    timer->stage.team = team_create(timer->topology, &timer->stage.placement, error);
    return timer->stage.team != NULL;
}

static bool end_turn(struct model_timer *timer, bool done, struct error *error) {
    team_destroy(timer->stage.team);
    timer->stage.team = NULL;
    if (!done) *error = timer->trial.error;
    return done;
}

bool model_timer_open(struct model_timer *timer, enum phase phase, json_t *outputs, struct error *error) {
    struct contender *contender = timer->lineup.contenders;
    timer->stage.point = timer->points[phase];
    if (!begin_turn(timer, error)) return false;
    if (!timer->is_loaded)
        timer->is_loaded = contender->engine->load(contender, timer->stage.team, &timer->trial.error);
    bool opened = timer->is_loaded && contender->engine->begin(&timer->trial);
    if (opened && outputs && is_native(timer)) add_logits(timer, outputs);
    return end_turn(timer, opened, error);
}

bool model_timer_sample(struct model_timer *timer, struct sample *sample, struct error *error) {
    struct sample whole = {0};
    if (!begin_turn(timer, error) ||
        !end_turn(timer, timer->trial.contender->engine->sample(&timer->trial, &whole), error))
        return false;
    *sample = (struct sample){.seconds = whole.seconds / timer->stage.point.tokens};
    work_add(&sample->work, &whole.work, 1.0 / timer->stage.point.tokens);
    return true;
}

void model_timer_free(struct model_timer *timer) {
    lineup_close(&timer->lineup);
    placement_free(&timer->stage.placement);
    json_decref(timer->trial.cell);
}
