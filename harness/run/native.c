#include "harness/run/native.h"

#include <stdlib.h>
#include <string.h>

#include "common/memory.h"
#include "harness/run/native_pages.h"
#include "harness/version.h"
#include "results/fields.h"

// Large enough for the point and for the others that share its filled context.
static struct context_size size_for(const struct contender *contender, struct point point) {
    const struct workload *workload = contender->workload;
    const struct native *native = contender->state;
    int prompt = point.parallel == 1 ? int_list_max(workload->prompt_tokens) : 0;
    int tokens = MAX(prompt, int_list_max(workload->new_tokens));
    bool computes_depth = point.reuses_prefix || contender->really_prefills;
    int longest = prompt + (computes_depth ? point.depth : 0);
    return (struct context_size){
        .sequences = point.parallel,
        .positions = point.depth + tokens,
        .batch = MAX(MIN(workload->batch, longest), point.parallel),
        .outputs = point.parallel,
        .rewind = tokens,
        .threads = native->venue->threads,
        .kv = point.kv,
    };
}

static bool plan_point(const struct contender *contender, struct point point, uint64_t budget_bytes,
                       struct memory_plan *plan, struct error *error) {
    const struct native *native = contender->state;
    struct context_size size = size_for(contender, point);
    struct memory_limits limits = {budget_bytes, native->venue->topology->last_level_bytes, .may_fold = true};
    return plan_memory(contender->model, &size, limits, plan, error);
}

static bool native_open(struct contender *contender, const struct venue *venue, uint64_t *wanted_bytes,
                        struct error *error) {
    const struct workload *workload = contender->workload;
    const struct hparams *hparams = &contender->model->hparams;
    struct native *native = contender->state = allocate(1, sizeof *native);
    native->venue = venue;
    native->kernels = kernels_select(workload->isa, error);
    if (!native->kernels ||
        !routing_open(workload->routing, hparams, workload->seed, &native->routing, error))
        return false;
    native->tokens = token_source_open(workload->text, hparams->vocabulary, workload->seed);
    native->chosen = allocate(hparams->layers, MAX(hparams->experts, 1));
    json_object_set_new(contender->description, "engine",
                        json_pack("{ss ss ss ss}", "name", "moebench", "version", MOEBENCH_VERSION, "isa",
                                  native->kernels->isa, "fill",
                                  contender->really_prefills ? "prefill" : "direct"));
    json_object_set_new(field_at(contender->description, "engine"), "variant",
                        json_string(native->kernels->variant));
    if (native->kernels->caveat)
        json_object_set_new(field_at(contender->description, "engine"), "warnings",
                            json_pack("[s]", native->kernels->caveat));
    *wanted_bytes = 0;
    for (int index = 0; index < venue->points.count; index++) {
        struct memory_plan plan = {0};
        plan_point(contender, venue->points.values[index], INT64_MAX, &plan, error);
        *wanted_bytes = MAX(*wanted_bytes, plan.whole_bytes);
    }
    return true;
}

static bool native_fit(struct contender *contender, uint64_t bytes, struct error *error) {
    struct native *native = contender->state;
    native->budget_bytes = bytes;
    uint64_t least_refused = UINT64_MAX;
    for (int index = 0; index < native->venue->points.count; index++) {
        struct memory_plan plan = {0};
        struct error refusal;
        if (plan_point(contender, native->venue->points.values[index], bytes, &plan, &refusal)) {
            if (plan.whole_bytes > native->plan.whole_bytes) native->plan = plan;
        } else if (plan.whole_bytes < least_refused) {
            least_refused = plan.whole_bytes;
            *error = refusal;
        }
    }
    const struct memory_plan *plan = &native->plan;
    if (!plan->whole_bytes) return native->venue->points.count == 0;
    json_object_update_new(field_at(contender->description, "model"),
                           json_pack("{sb sb so sI sI sI}", "folded", plan_is_folded(plan), "fits_in_memory",
                                     !plan_is_folded(plan), "fold", fold_describe(plan), "whole_bytes",
                                     (json_int_t)plan->whole_bytes, "planned_bytes",
                                     (json_int_t)plan->planned_bytes, "expert_pool_bytes",
                                     (json_int_t)plan->expert_pool_bytes));
    return true;
}

// The weights are loaded once, so they follow the team that covers most nodes with most threads.
static struct numa_plan plan_nodes(const struct workload *workload, const struct venue *venue) {
    struct numa_plan widest = {0};
    for (const struct point *point = venue->points.values; point < venue->points.values + venue->points.count;
         point++) {
        struct placement placement;
        if (!placement_choose(venue->topology, point->threads, point->smt, workload->placement, &placement,
                              &(struct error){0}))
            continue;
        int nodes = widest.threads.nodes;
        if (placement.nodes > nodes ||
            (placement.nodes == nodes && placement.threads > widest.threads.before[nodes]))
            widest = numa_plan_for(venue->topology, workload->numa, &placement);
        placement_free(&placement);
    }
    return widest;
}

static bool native_load(struct contender *contender, struct team *team, struct error *error) {
    struct native *native = contender->state;
    native->weights = weights_load(contender->model, &native->plan,
                                   plan_nodes(contender->workload, native->venue), team, error);
    if (native->weights) pages_record(native->weights, field_at(contender->description, "engine"));
    return native->weights != NULL;
}

static void drop_context(struct native *native) {
    if (native->context) context_free(native->context);
    native->context = NULL;
    free(native->prompt);
    free(native->segments);
    native->prompt = NULL;
    native->segments = NULL;
}

// The run's plan, but with the cache unfolded where this point leaves room for that.
static bool plan_context(const struct contender *contender, struct point point, struct memory_plan *plan,
                         struct error *error) {
    const struct native *native = contender->state;
    struct memory_plan whole;
    if (!plan_point(contender, point, native->budget_bytes, plan, error) ||
        !plan_point(contender, point, INT64_MAX, &whole, error))
        return false;
    *plan = native->plan;
    if (plan->weight_bytes + whole.whole_bytes - whole.weight_bytes <= native->budget_bytes)
        plan->kv_bytes = whole.kv_bytes;
    plan->kv_fold = MAX(1, (double)whole.kv_bytes / (double)plan->kv_bytes);
    return true;
}

bool native_ready_context(struct contender *contender, const struct stage *stage, struct error *error) {
    struct native *native = contender->state;
    struct context_size size = size_for(contender, stage->point);
    if (native->context && !memcmp(&size, &native->size, sizeof size)) return true;
    drop_context(native);
    if (!plan_context(contender, stage->point, &native->context_plan, error)) return false;
    native->context =
        context_create(native->weights, native->kernels, &size, &native->context_plan, stage->team, error);
    if (!native->context) return false;
    context_set_routing(native->context, native->routing);
    native->size = size;
    native->filled_depth = -1;
    native->prompt = allocate(size.positions + size.sequences, sizeof *native->prompt);
    native->segments = allocate(size.sequences, sizeof *native->segments);
    return true;
}

static void native_end_with_plan(struct trial *trial) {
    const struct native *native = trial->contender->state;
    json_object_set_new(trial->cell, "folded", json_boolean(plan_is_folded(&native->context_plan)));
    if (plan_is_folded(&native->context_plan))
        json_object_set_new(trial->cell, "fold", fold_describe(&native->context_plan));
    native_end(trial);
}

static void native_close(struct contender *contender) {
    struct native *native = contender->state;
    drop_context(native);
    if (native->weights) weights_free(native->weights);
    if (native->routing) routing_close(native->routing);
    token_source_close(&native->tokens);
    samples_free(&native->pass_seconds);
    samples_free(&native->cold_seconds);
    free(native->chosen);
    free(native);
}

const struct engine_operations native_engine = {
    .is_resident = true,
    .open = native_open,
    .fit = native_fit,
    .load = native_load,
    .close = native_close,
    .begin = native_begin,
    .sample = native_sample,
    .end = native_end_with_plan,
};
