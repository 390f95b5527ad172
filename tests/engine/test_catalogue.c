#include "engine/model/internal.h"
#include "engine/model/model.h"
#include "tests/support/support.h"

static struct error error;

static struct model *open_or_fail(const char *name) {
    struct model *model = model_open(name, 0, &error);
    if (!model) fail_msg("%s", error.message);
    return model;
}

// Computed from the publishers' configurations, independently of this code.
static void parameter_counts_equal_the_reference(void **state) {
    (void)state;
    static const struct {
        const char *name;
        uint64_t total;
        double active_billions;
    } models[] = {
        {"kimi-k2", 1026408232448, 32.86},        {"kimi-k2.5", 1026408232448, 32.86},
        {"deepseek-v3", 671026419200, 37.55},     {"deepseek-r1", 671026419200, 37.55},
        {"deepseek-v2-lite", 15706484224, 2.66},  {"qwen3-coder-480b", 480154875392, 35.475},
        {"qwen3-235b-a22b", 235093634560, 22.19}, {"qwen3-30b-a3b", 30532122624, 3.35},
        {"gpt-oss-20b", 20914757184, 4.19},       {"gpt-oss-120b", 116829156672, 5.71},
        {"mixtral-8x7b", 46702792704, 12.88},     {"glm-4.5-air", 106852251264, 13.42},
        {"olmoe-1b-7b", 6919161856, 1.28},        {"granite-3.1-1b-a400m", 1334628352, 0.43},
        {"llama-3-8b", 8030261248, 8.03},         {"llama-3.1-8b", 8030261248, 8.03},
        {"llama-3-70b", 70553706496, 70.55},      {"llama-3.2-3b", 3212749824, 3.21},
        {"phi-3-mini", 3821079552, 3.82},         {"gemma-2b", 2506172416, 2.51},
        {"smollm2-135m", 134515008, 0.135},
    };
    for (int index = 0; index < COUNT_OF(models); index++) {
        struct model *model = open_or_fail(kept_text("%s:q4_k_m", models[index].name));
        struct model_stats stats = model_stats(model);
        if (stats.parameters != models[index].total)
            fail_msg("%s has %zu parameters", model->name, stats.parameters);
        assert_float_equal(((double)stats.active_parameters / 1e9), models[index].active_billions, 0.0051);
        model_close(model);
    }
}

// The totals that llama.cpp and transformers have printed for the published weights, without vision towers
// and MTP layers. The active counts are the publishers', in whose last digit we may differ by one.
static void parameter_counts_equal_those_of_published_weights(void **state) {
    (void)state;
    // llama.cpp counts these, though they are not learned.
    enum { GEMMA_ROPE_TABLE = 256, V4_EXPERT_TABLES = 3 * 6 * 129280 };
    static const struct {
        const char *name;
        uint64_t total, total_range; // twice the leeway of a total that was published rounded
        double active_billions;
    } models[] = {
        // clang-format off
        {"qwen3-next-80b-a3b", 79674391296, 0, 3},
        {"qwen3.5-35b-a3b", 34660610688, 0, 3},
        {"qwen3.5-122b-a10b", 122111526912, 0, 10},
        {"qwen3.5-397b-a17b", 396346350336, 0, 17},
        {"qwen3.8-2.4t-a95b", 2419804697984, 0, 95},
        {"qwen3.5-27b", 26895998464, 0, 27},
        {"qwen3.5-9b", 8953803264, 0, 9},
        {"qwen3.5-4b", 4205751296, 0, 4},
        {"qwen3.5-2b", 1881825088, 0, 2},
        {"qwen3.5-0.8b", 752393024, 0, 0.8},
        {"gemma-3-1b", 999885952, 0, 1},
        {"gemma-3-4b", 3880263168, 0, 4},
        {"gemma-3-12b", 11766034176, 0, 12},
        {"gemma-3-27b", 27009346304, 0, 27},
        {"gemma-4-26b-a4b", 25233142046 - GEMMA_ROPE_TABLE, 0, 4},
        {"gemma-4-31b", 30697345596 - GEMMA_ROPE_TABLE, 0, 31},
        {"glm-4.7-flash", 29943393920, 0, 3},
        {"mistral-small-4", 119000000000, 1000000000, 6.5},
        {"mistral-large-3", 673000000000, 1000000000, 39},
        {"kimi-k2.7-code", 1026408232448, 0, 32},
        {"minimax-m2.7", 229000000000, 1000000000, 11},
        {"deepseek-v3.2", 671877944064, 0, 38}, // V3's 37 B and the indexers
        {"deepseek-v4-flash", 284334567511 - V4_EXPERT_TABLES, 0, 13},
        {"deepseek-v4-pro", 1600000000000, 100000000000, 49},
        {"glm-5", 743911218432, 0, 41}, // published as 40 B, without the embedding table
        {"glm-5.2", 743377019904, 0, 41},
        {"glm-5.3-flash", 313326811966, 0, 18},
        {"kimi-k3", 2779483135584, 0, 105}, // 104 B without the embedding table
        {"qwen3.8-flash-next", 176943899520, 0, 7}, // published as 6 B, without the embedding and the LM head
        {"minimax-m3", 428000000000, 4000000000, 25.5}, // 428 B holds a vision tower; 23 B lacks those two
        {"qwen2.5-7b", 7615616512, 0, 7},
        // clang-format on
    };
    for (int index = 0; index < COUNT_OF(models); index++) {
        struct model *model = open_or_fail(kept_text("%s:q4_k_m", models[index].name));
        struct model_stats stats = model_stats(model);
        if (llabs((int64_t)(stats.parameters - models[index].total)) >
                (int64_t)models[index].total_range / 2 ||
            fabs((double)stats.active_parameters / 1e9 - models[index].active_billions) > 1)
            fail_msg("%s has %zu parameters, and %zu active", model->name, stats.parameters,
                     stats.active_parameters);
        model_close(model);
    }
}

// From llama.cpp's loader logs of published files.
static void recipes_give_the_sizes_of_real_files(void **state) {
    (void)state;
    static const struct {
        const char *name;
        double gibibytes;
        enum tensor_type type;
        int tensors;
    } files[] = {
        {"qwen3-235b-a22b:q4_k_m", 132.39, TYPE_Q6_K, 93}, {"qwen3-30b-a3b:q4_k_m", 17.28, TYPE_Q6_K, 49},
        {"gpt-oss-20b:mxfp4", 11.27, TYPE_Q8_0, 98},       {"gpt-oss-120b:mxfp4", 59.02, TYPE_Q8_0, 146},
        {"gpt-oss-20b:q4_k_m", 10.81, TYPE_Q5_0, 61},
    };
    for (int index = 0; index < COUNT_OF(files); index++) {
        struct model *model = open_or_fail(files[index].name);
        int tensors = 0;
        for (int tensor = 0; tensor < model->gguf->tensor_count; tensor++)
            tensors += stored_type(&model->gguf->tensors[tensor]) == files[index].type;
        assert_int_equal(tensors, files[index].tensors);
        assert_float_equal(((double)model_stats(model).weight_bytes / 0x1p30), files[index].gibibytes,
                           0.0051);
        model_close(model);
    }
}

static void roles_take_the_types_that_are_chosen(void **state) {
    (void)state;
    static const struct {
        const char *name, *tensor;
        enum tensor_type type;
    } cases[] = {
        {"qwen3-30b-a3b:q8_0+experts=iq2_xs", "blk.1.ffn_down_exps.weight", TYPE_IQ2_XS},
        {"qwen3-30b-a3b:q8_0+experts=iq2_xs", "blk.1.attn_q.weight", TYPE_Q8_0},
        {"qwen3-30b-a3b:q8_0+experts=iq2_xs+ffn_up_exps=F32", "blk.1.ffn_up_exps.weight", TYPE_F32},
        {"qwen3-30b-a3b:ud-q2_k_xl", "blk.1.ffn_down_exps.weight", TYPE_IQ3_XXS},
        {"gemma-2b:ud-q2_k_xl", "blk.1.ffn_up.weight", TYPE_IQ2_XS},
        {"gpt-oss-20b:q4_x", "blk.1.ffn_up_exps.weight", TYPE_MXFP4},
        {"gpt-oss-20b:q8_0+experts=iq1_s", "blk.1.ffn_up_exps.weight", TYPE_IQ4_NL}, // 2880 columns
    };
    for (int index = 0; index < COUNT_OF(cases); index++) {
        struct model *model = open_or_fail(cases[index].name);
        assert_int_equal(stored_type(gguf_find_tensor(model->gguf, cases[index].tensor)), cases[index].type);
        model_close(model);
    }
    assert_null(model_open("qwen3-30b-a3b:q8_0+expert=iq2_xs", 0, &error));
    assert_contains(error.message, "unknown role 'expert'");
    assert_null(model_open("qwen3-30b-a3b:q8_0+experts=iq2_kt", 0, &error));
    assert_contains(error.message, "unknown tensor type 'iq2_kt'");
}

static void the_breakdown_adds_up_to_the_work(void **state) {
    (void)state;
    struct model *model = open_or_fail("deepseek-v3:q4_k_m");
    for (int tokens = 1; tokens <= 512; tokens *= 512) { // the prompt expands MLA's cache
        struct pass_size pass = {1, tokens, 1000, KV_F16};
        struct work once = model_work(model, pass), sum = {0};
        struct work_breakdown thrice = model_work_breakdown(model, pass, 3);
        double routed_bytes = 0;
        sum.operators[OPERATOR_ATTENTION] = thrice.attention;
        for (int type = 0; type < TYPE_COUNT; type++) {
            for (int routed = 0; routed < 2; routed++) {
                struct work part = {0};
                memcpy(part.operators, thrice.matmuls[type][routed], sizeof part.operators);
                work_add(&sum, &part, 1);
            }
            routed_bytes += thrice.matmuls[type][true][OPERATOR_EXPERTS].bytes;
        }
        for (int kind = 0; kind < OPERATOR_COUNT; kind++) {
            assert_near(sum.operators[kind].bytes, 3 * once.operators[kind].bytes, 1e-9);
            for (int format = 0; format < ARITHMETIC_COUNT; format++)
                assert_near(sum.operators[kind].operations[format],
                            3 * once.operators[kind].operations[format], 1e-9);
        }
        assert_near(thrice.attention.bytes, 3.0 * 61 * (1000 + tokens) * 576 * 2, 1e-9);
        if (tokens == 1)
            assert_near(routed_bytes, 3.0 * 8 / 256 * (double)model_stats(model).expert_bytes, 1e-9);
    }
    model_close(model);
}

static void every_model_opens_in_every_quantisation(void **state) {
    (void)state;
    for (int name = 0; catalogue_model_at(name); name++)
        for (int recipe = 0; catalogue_quantisation_at(recipe); recipe++) {
            struct model *model =
                open_or_fail(kept_text("%s:%s", catalogue_model_at(name), catalogue_quantisation_at(recipe)));
            assert_int_equal(model->hparams.layers, model->full_layers);
            model_close(model);
        }
}

static void a_config_may_change_a_built_in_model(void **state) {
    (void)state;
    const char *path =
        scratch_text("small.json", "\xef\xbb\xbf{\r\n\"like\": \"Kimi-K2\", \"n_routed_experts\": 96.0}\r\n");
    struct model *model = model_open(kept_text("%s:Q4_K_M", path), 3, &error);
    assert_int_equal(model->hparams.experts, 96);
    assert_int_equal(latent_kv_rank(&model->hparams), 512);
    assert_string_equal(model->name, "small.json:Q4_K_M (3 of 61 layers)");
    model_close(model);
}

static void faults_in_a_config_are_named(void **state) {
    (void)state;
    static const char *const faults[][2] = {
        {"{\"model_type\": \"mamba\"}", "unknown architecture: model_type 'mamba'"},
        {"{\"model_type\": \"llama\"}", "field 'num_hidden_layers' is missing"},
        {"{\"like\": \"gemma-2b\", \"hidden_size\": \"2048\"}", "field 'hidden_size' must be a whole number"},
        {"{\"like\": \"gemma-2b\", \"num_key_value_heads\": 3}", "not a multiple of the KV head count"},
        {"{\"like\": \"olmoe-1b-7b\", \"num_experts_per_tok\": 65}", "expert_used_count"},
        {"{\"like\": \"gpt-5\"}", "unknown model 'gpt-5'"},
        {"{\n\"like\": }", "bad.json:2"},
        {"[]", "field 'model_type' is missing"},
    };
    for (int index = 0; index < COUNT_OF(faults); index++) {
        assert_null(model_open(kept_text("%s:q8_0", scratch_text("bad.json", faults[index][0])), 0, &error));
        assert_int_equal(error.status, STATUS_BAD_INPUT);
        assert_contains(error.message, faults[index][1]);
    }
}

static void a_bare_name_is_told_what_it_lacks(void **state) {
    (void)state;
    assert_null(model_open("gemma-2b", 0, &error));
    assert_contains(error.message, "name a quantisation");
    assert_null(model_open("qwen3", 0, &error));
    assert_contains(error.message, "inspect --list");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(parameter_counts_equal_the_reference),
        cmocka_unit_test(parameter_counts_equal_those_of_published_weights),
        cmocka_unit_test(recipes_give_the_sizes_of_real_files),
        cmocka_unit_test(roles_take_the_types_that_are_chosen),
        cmocka_unit_test(the_breakdown_adds_up_to_the_work),
        cmocka_unit_test(every_model_opens_in_every_quantisation),
        cmocka_unit_test(a_config_may_change_a_built_in_model),
        cmocka_unit_test(faults_in_a_config_are_named),
        cmocka_unit_test(a_bare_name_is_told_what_it_lacks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
