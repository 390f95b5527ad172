// The forward pass against itself, on a small model of each architecture. tests/oracle holds it to llama.cpp.
#include "engine/forward/forward.h"
#include "engine/model/model.h"
#include "tests/support/fake_machine.h"

#define SMALL                                                                                                \
    "\"num_hidden_layers\": 4, \"hidden_size\": 96, \"vocab_size\": 203, \"num_attention_heads\": 6, \"intermediate_size\": 80"
#define GROUPED SMALL ", \"num_key_value_heads\": 2, \"head_dim\": 32"
#define ROUTED ", \"n_routed_experts\": 24, \"num_experts_per_tok\": 5, \"moe_intermediate_size\": 40"

static const char *const descriptions[] = {
    "{\"like\": \"qwen3-30b-a3b\", " GROUPED ROUTED "}",
    "{\"like\": \"gpt-oss-20b\", \"sliding_window\": 19, " GROUPED ROUTED "}",
    "{\"like\": \"deepseek-v3\", \"first_k_dense_replace\": 1, \"q_lora_rank\": 48, \"kv_lora_rank\": 64, \"qk_nope_head_dim\": 32,"
    "\"qk_rope_head_dim\": 16, \"v_head_dim\": 32, " SMALL ROUTED "}",
    "{\"like\": \"glm-4.5-air\", " GROUPED ROUTED "}",
    "{\"like\": \"phi-3-mini\", " GROUPED "}",
    "{\"like\": \"olmoe-1b-7b\", " GROUPED ROUTED "}",
    // Wide enough for every panel to be cut, with heads enough for several blocks.
    "{\"like\": \"deepseek-v3\", \"first_k_dense_replace\": 0, \"q_lora_rank\": 48, \"kv_lora_rank\": 64, \"qk_nope_head_dim\": 32,"
    "\"qk_rope_head_dim\": 16, \"v_head_dim\": 32, \"num_hidden_layers\": 2, \"hidden_size\": 544, \"vocab_size\": 203,"
    "\"num_attention_heads\": 20, \"n_routed_experts\": 8, \"n_group\": 1, \"topk_group\": 1, \"num_experts_per_tok\": 2,"
    "\"moe_intermediate_size\": 288}",
};

enum { QWEN, GPT_OSS, DEEPSEEK, WIDE = COUNT_OF(descriptions) - 1, VOCABULARY = 203, MOST_TOKENS = 1200 };

static struct error error;
static int32_t tokens[MOST_TOKENS];

struct setup {
    int description, threads, nodes, batch;
    double fold;
};

struct engine {
    struct topology *topology;
    struct model *model;
    struct team *team;
    struct weights *weights;
    struct context *context;
    struct routing *routing;
};

// Routing is uniform, so that rounding cannot flip a choice.
static struct engine start(struct setup setup) {
    struct engine engine = {.topology =
                                fake_topology(kept_text("package:%d [numa] l3:4 core:8 pu:1", setup.nodes))};
    engine.model = model_open(
        kept_text("%s:f32", scratch_text("small.json", descriptions[setup.description])), 0, &error);
    if (!engine.model) fail_msg("%s", error.message);
    struct placement placement = placement_any(engine.topology, setup.threads);
    engine.team = team_create(engine.topology, &placement, &error);
    struct numa_plan numa = numa_plan_for(engine.topology, NUMA_SPLIT, &placement);
    placement_free(&placement);
    struct context_size size = {2, MOST_TOKENS, setup.batch, 2, 0, setup.threads, KV_F16};
    struct memory_plan plan = {.expert_fold = setup.fold, .layer_fold = setup.fold, .kv_fold = setup.fold};
    engine.weights = weights_load(engine.model, &plan, numa, engine.team, &error);
    engine.context =
        context_create(engine.weights, kernels_select(NULL, &error), &size, &plan, engine.team, &error);
    assert_true(routing_open("uniform", &engine.model->hparams, 1, &engine.routing, &error));
    context_set_routing(engine.context, engine.routing);
    return engine;
}

static void stop(struct engine engine) {
    routing_close(engine.routing);
    context_free(engine.context);
    weights_free(engine.weights);
    team_destroy(engine.team);
    model_close(engine.model);
    topology_close(engine.topology);
}

// Four rows: a long prompt's last, a short one's, and then one more token of both together.
static void some_logits(struct setup setup, int count, float (*logits)[VOCABULARY]) {
    struct engine engine = start(setup);
    context_prefill(engine.context, engine.team, (struct segment){1, count - 1, tokens});
    struct segment last = {1, 1, tokens + count - 1}, both[] = {{0, 1, tokens + 3}, {1, 1, tokens + count}};
    memcpy(logits[0], context_prefill(engine.context, engine.team, last), sizeof *logits);
    memcpy(logits[1], context_prefill(engine.context, engine.team, (struct segment){0, 3, tokens}),
           sizeof *logits);
    memcpy(logits[2], context_forward(engine.context, engine.team, both, 2, OUTPUTS_LAST),
           2 * sizeof *logits);
    stop(engine);
}

static void logits_do_not_depend_on_how_the_work_is_split(void **state) {
    (void)state;
    static const struct setup splits[] = {
        {.threads = 2, .nodes = 1, .batch = 3},
        {.threads = 3, .nodes = 2, .batch = 200},
        {.threads = 13, .nodes = 6, .batch = 150},
        {.threads = 64, .nodes = 3, .batch = 512},
    };
    for (int description = 0; description < COUNT_OF(descriptions); description++) {
        // Each kind of attention goes past a page, or once round the ring.
        int count = description == GPT_OSS ? 600 : description <= DEEPSEEK ? 290 : 36;
        float expected[4][VOCABULARY], actual[4][VOCABULARY];
        some_logits((struct setup){description, 1, 1, 512, 1}, count, expected);
        for (int index = 0; index < COUNT_OF(splits); index++) {
            struct setup split = splits[index];
            split.description = description;
            split.fold = 1;
            some_logits(split, count, actual);
            for (int row = 0; row < COUNT_OF(actual); row++)
                for (int token = 0; token < VOCABULARY; token++)
                    if (!(fabsf(actual[row][token] - expected[row][token]) <= 2e-3))
                        fail_msg("model %d, split %d, row %d: %g is not %g", description, index, row,
                                 actual[row][token], expected[row][token]);
        }
    }
}

// Which worker finishes a shared panel, or takes over a task, differs from run to run.
static void logits_do_not_depend_on_timing(void **state) {
    (void)state;
    float runs[2][4][VOCABULARY];
    for (int run = 0; run < 2; run++) some_logits((struct setup){WIDE, 13, 2, 16, 1}, 18, runs[run]);
    assert_memory_equal(runs[0], runs[1], sizeof runs[0]);
}

static void add_read(void *state, const struct worker *worker, enum operator_kind kind, const void *address,
                     size_t bytes) {
    (void)worker, (void)address;
    ((double *)state)[kind] += (double)bytes;
}

static void counted_work_is_the_computed_work_folded_or_not(void **state) {
    (void)state;
    for (int description = 0; description < COUNT_OF(descriptions); description++) {
        double read[2][OPERATOR_COUNT] = {{0}};
        for (int folded = 0; folded < 2; folded++) {
            struct engine engine = start((struct setup){description, 1, 1, 8, folded ? 4 : 1});
            context_fill(engine.context, engine.team, 700);
            context_observe(engine.context, (struct observer){.read = add_read, .state = read[folded]});
            const float *logits =
                context_prefill(engine.context, engine.team, (struct segment){0, 1, tokens});
            for (int token = 0; token < VOCABULARY; token++) assert_true(isfinite(logits[token]));
            struct work counted = context_take_work(engine.context),
                        computed = model_work(engine.model, (struct pass_size){1, 1, 700, KV_F16});
            for (int kind = 0; kind < OPERATOR_COUNT; kind++) {
                const double *ran = counted.operators[kind].operations;
                assert_near(counted.operators[kind].bytes, computed.operators[kind].bytes, 1e-9);
                assert_near(ran[ARITHMETIC_FP32] + ran[ARITHMETIC_BF16] + ran[ARITHMETIC_INT16],
                            computed.operators[kind].operations[ARITHMETIC_FP32], 1e-9);
                if (kind != OPERATOR_EMBEDDING)
                    assert_true(read[folded][kind] >= counted.operators[kind].bytes);
            }
            stop(engine);
        }
        assert_memory_equal(read[0], read[1], sizeof read[0]);
    }
}

static void a_prefix_is_reused_only_while_the_cache_holds_it(void **state) {
    (void)state;
    int32_t other[MOST_TOKENS];
    memcpy(other, tokens, sizeof other);
    other[100]++;
    for (int description = QWEN; description <= GPT_OSS; description++) {
        struct engine engine = start((struct setup){description, 1, 1, 64, 1});
        context_prefill(engine.context, engine.team, (struct segment){0, 700, tokens});
        assert_int_equal(context_reuse_prefix(engine.context, (struct segment){0, 700, tokens}), 699);
        assert_int_equal(context_reuse_prefix(engine.context, (struct segment){0, 700, other}),
                         description == QWEN ? 100 : 0);
        stop(engine);
    }
}

static void replaced_routing_has_the_asked_distribution(void **state) {
    (void)state;
    enum { EXPERTS = 16, DRAWS = 40000 };
    static const struct {
        const char *kind;
        int used;
        double favourite_share;
    } kinds[] = {{"uniform", 4, 0.25}, {"zipf:1", 1, 0.2958}, {"zipf:8", EXPERTS, 1}}; // 1 / H(16)
    for (int index = 0; index < COUNT_OF(kinds); index++) {
        struct routing *routing;
        assert_true(routing_open(
            kinds[index].kind,
            &(struct hparams){.layers = 2, .experts = EXPERTS, .experts_used = kinds[index].used}, 1,
            &routing, &error));
        int counts[EXPERTS] = {0}, most = 0;
        for (int token = 0; token < DRAWS; token++) {
            int32_t experts[EXPERTS];
            unsigned chosen = 0;
            routing_choose(routing, 1, token, experts);
            for (int choice = 0; choice < kinds[index].used; choice++) {
                chosen |= 1U << experts[choice];
                counts[experts[choice]]++;
            }
            assert_int_equal(__builtin_popcount(chosen), kinds[index].used);
        }
        for (int expert = 0; expert < EXPERTS; expert++) most = MAX(most, counts[expert]);
        assert_near((double)most / DRAWS, kinds[index].favourite_share, 0.03);
        routing_close(routing);
    }
}

int main(void) {
    for (int index = 0; index < MOST_TOKENS; index++)
        tokens[index] = (int32_t)(random_at(1, index) % (VOCABULARY - 1));
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(logits_do_not_depend_on_how_the_work_is_split),
        cmocka_unit_test(logits_do_not_depend_on_timing),
        cmocka_unit_test(counted_work_is_the_computed_work_folded_or_not),
        cmocka_unit_test(a_prefix_is_reused_only_while_the_cache_holds_it),
        cmocka_unit_test(replaced_routing_has_the_asked_distribution),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
