#include "engine/forward/forward.h"
#include "tests/support/support.h"

static const uint64_t GB = 1000000000, CACHE_BYTES = 32 << 20;
static struct error error;

static bool plan_for(const char *name, int depth, struct memory_limits limits, struct memory_plan *plan) {
    struct model *model = model_open(name, 0, &error);
    struct context_size size = {
        .sequences = 1, .positions = depth + 512, .batch = 512, .outputs = 1, .threads = 2};
    bool planned = plan_memory(model, &size, limits, plan, &error);
    model_close(model);
    if (planned) assert_in_range(plan->planned_bytes, 1, limits.budget_bytes);
    return planned;
}

static void a_model_that_fits_is_not_folded(void **state) {
    (void)state;
    struct memory_plan plan;
    assert_true(
        plan_for("qwen3-30b-a3b:q4_k_m", 0, (struct memory_limits){20 * GB, CACHE_BYTES, true}, &plan));
    assert_false(plan_is_folded(&plan));
    assert_int_equal(plan.planned_bytes, plan.whole_bytes);
}

static void experts_fold_first_and_no_more_than_needed(void **state) {
    (void)state;
    struct memory_plan plan;
    assert_true(
        plan_for("kimi-k2.5:q4_k_s", 131072, (struct memory_limits){21 * GB, CACHE_BYTES, true}, &plan));
    assert_true(plan.expert_fold > 1 && plan.layer_fold == 1 && plan.kv_fold == 1);
    assert_near((double)plan.planned_bytes, 21e9, 0.005);
}

static void the_cache_folds_next_and_layers_last(void **state) {
    (void)state;
    struct memory_plan plan;
    assert_true(plan_for("qwen3-coder-480b:q4_k_m", 1 << 20,
                         (struct memory_limits){21 * GB, CACHE_BYTES, true}, &plan));
    assert_true(plan.expert_fold > 1 && plan.kv_fold > 1 && plan.layer_fold == 1);
    assert_true(plan.expert_pool_bytes >= 64 * CACHE_BYTES);
    assert_true(plan_for("llama-3-70b:q4_k_m", 0, (struct memory_limits){8 * GB, CACHE_BYTES, true}, &plan));
    assert_true(plan.expert_fold == 1 && plan.layer_fold > 1);
}

static void a_pool_that_the_cache_could_serve_is_refused(void **state) {
    (void)state;
    struct memory_plan plan;
    assert_true(
        plan_for("qwen3-30b-a3b:q4_k_m", 0, (struct memory_limits){4 * GB, CACHE_BYTES, true}, &plan));
    assert_false(plan_for("qwen3-30b-a3b:q4_k_m", 0, (struct memory_limits){4 * GB, 512 << 20, true}, &plan));
    assert_int_equal(error.status, STATUS_UNABLE);
    assert_contains(error.message, "even folded");
    assert_true(plan_for("qwen3-30b-a3b:q4_k_m", 0,
                         (struct memory_limits){plan.planned_bytes, 512 << 20, true}, &plan));
}

static void real_logits_are_never_folded(void **state) {
    (void)state;
    struct memory_plan plan;
    assert_false(
        plan_for("qwen3-30b-a3b:q4_k_m", 0, (struct memory_limits){8 * GB, CACHE_BYTES, false}, &plan));
    assert_contains(error.message, "needs 18.");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_model_that_fits_is_not_folded),
        cmocka_unit_test(experts_fold_first_and_no_more_than_needed),
        cmocka_unit_test(the_cache_folds_next_and_layers_last),
        cmocka_unit_test(a_pool_that_the_cache_could_serve_is_refused),
        cmocka_unit_test(real_logits_are_never_folded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
