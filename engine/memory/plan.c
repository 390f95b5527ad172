#include "engine/memory/memory.h"

#include <math.h>

// A folded pool is this many times the last-level cache. Whatever its policy, a cache can then serve at most
// that fraction of the pool's reads.
enum { LEAST_POOL_OVER_CACHE = 16, AMPLE_POOL_OVER_CACHE = 64 };
enum { PROCESS_BYTES = 32 << 20 }; // code, stacks, and arenas rounded up to huge pages

struct planner {
    const struct model *model;
    const struct context_size *size;
    struct pools pools;
    uint64_t fixed_bytes, budget_bytes;
    uint64_t layer_pool_bytes; // of the plan last measured
};

static void measure(struct planner *planner, struct memory_plan *plan) {
    const struct hparams *hparams = &planner->model->hparams;
    struct arena total = {0};
    pools_place(&planner->pools, plan, &total, (struct node_threads){1, {0, 1}});
    plan->expert_pool_bytes = planner->layer_pool_bytes = 0;
    for (const struct pool *pool = planner->pools.pools; pool < planner->pools.pools + planner->pools.count;
         pool++) {
        uint64_t bytes = pool->panel_bytes * pool->panels * pool->slots;
        if (role_is_expert(pool->role))
            plan->expert_pool_bytes += bytes;
        else if (pool->role > ROLE_LM_HEAD && pool->role != ROLE_KEY_EXPAND) // which decode never reads

            planner->layer_pool_bytes += bytes;
    }
    plan->weight_bytes = total.used + weights_vector_bytes(planner->model);
    plan->kv_bytes =
        kv_cache_bytes(hparams, planner->size, (int)ceil(kv_foldable_layers(hparams) / plan->kv_fold));
    plan->planned_bytes = plan->weight_bytes + plan->kv_bytes + planner->fixed_bytes;
}

static bool fits(struct planner *planner, struct memory_plan *plan) {
    measure(planner, plan);
    return plan->planned_bytes <= planner->budget_bytes;
}

// Raises *fold, a field of the plan, just enough to fit, or else as far as leaves `least` of `bytes`.
static bool fold_to_fit(struct planner *planner, struct memory_plan *plan, double *fold, uint64_t bytes,
                        uint64_t least) {
    double too_little = 1, enough = *fold = fmax(1, (double)bytes / (double)least);
    if (!fits(planner, plan)) return false;
    for (int step = 0; step < 40; step++) {
        *fold = (too_little + enough) / 2;
        *(fits(planner, plan) ? &enough : &too_little) = *fold;
    }
    *fold = enough;
    return fits(planner, plan);
}

static bool fold(struct planner *planner, struct memory_plan *plan, uint64_t cache_bytes) {
    const struct memory_plan whole = *plan;
    uint64_t layer_bytes = planner->layer_pool_bytes, least = LEAST_POOL_OVER_CACHE * cache_bytes;
    if (fold_to_fit(planner, plan, &plan->expert_fold, whole.expert_pool_bytes, least)) return true;
    for (uint64_t pool = AMPLE_POOL_OVER_CACHE * cache_bytes; pool >= least; pool /= 2) {
        *plan = whole;
        plan->expert_fold = fmax(1, (double)whole.expert_pool_bytes / (double)pool);
        if (fold_to_fit(planner, plan, &plan->kv_fold, whole.kv_bytes, pool) ||
            fold_to_fit(planner, plan, &plan->layer_fold, layer_bytes, pool))
            return true;
    }
    return false;
}

// A fold that left every layer or slot in place is none.
static void settle_folds(const struct planner *planner, const struct memory_plan *whole, uint64_t layer_bytes,
                         struct memory_plan *plan) {
    int foldable = kv_foldable_layers(&planner->model->hparams);
    plan->kv_fold = foldable ? foldable / ceil(foldable / plan->kv_fold) : 1;
    if (plan->expert_pool_bytes == whole->expert_pool_bytes) plan->expert_fold = 1;
    if (planner->layer_pool_bytes == layer_bytes) plan->layer_fold = 1;
}

bool plan_folding(const struct model *model, const struct context_size *size, uint64_t scratch_bytes,
                  struct memory_limits limits, struct memory_plan *plan, struct error *error) {
    struct planner planner = {.model = model,
                              .size = size,
                              .pools = pools_create(model),
                              .fixed_bytes = scratch_bytes + PROCESS_BYTES,
                              .budget_bytes = limits.budget_bytes};
    *plan = (struct memory_plan){.expert_fold = 1, .layer_fold = 1, .kv_fold = 1};
    bool planned = fits(&planner, plan);
    plan->whole_bytes = plan->planned_bytes;
    if (!planned && limits.may_fold) {
        struct memory_plan whole = *plan;
        uint64_t layer_bytes = planner.layer_pool_bytes;
        planned = fold(&planner, plan, MAX(limits.last_level_bytes, 1));
        settle_folds(&planner, &whole, layer_bytes, plan);
    }
    pools_free(&planner.pools);
    if (planned) return true;
    double whole_gb = (double)plan->whole_bytes / 1e9, budget_gb = (double)limits.budget_bytes / 1e9;
    if (!plan_is_folded(plan))
        return FAIL(error, STATUS_UNABLE, "%s needs %.2f GB of memory, and %.2f GB is available", model->name,
                    whole_gb, budget_gb);
    return FAIL(
        error, STATUS_UNABLE,
        "%s needs %.2f GB of memory even folded (%.2f GB whole), and %.2f GB is available; smaller pools would be served from cache",
        model->name, (double)plan->planned_bytes / 1e9, whole_gb, budget_gb);
}
