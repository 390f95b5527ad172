#include <fnmatch.h>

#include "harness/microbench/internal.h"

// clang-format off
// qwen3 is Qwen3-30B-A3B. An expert gets about 32 tokens of a batch of 512.
static const struct kernel_shape matrices[] = {
    {"qwen3-expert-up",   768,  2048, .tokens = {1, 4, 32}},
    {"qwen3-expert-down", 2048, 768,  .tokens = {1, 32}, .scatters = true},
    {"qwen3-query",       4096, 2048, .tokens = {128}},
    {"kimi-k2-expert-up", 2048, 7168, .tokens = {1, 12}},
    {"gpt-oss-expert-up", 2880, 2880, .tokens = {1, 16}},
    {0},
};
static const struct kernel_shape heads[] = {
    {"qwen3-gqa",   8,  128, {1, 8, 32}, .value_size = 128},
    {"gpt-oss-gqa", 8,  64,  {1, 32},    .value_size = 64},
    {"kimi-k2-mla", 64, 576, {1, 4},     .value_size = 512},
    {"qwen3.5-gqa", 8,  256, {1, 32},    .value_size = 256},
    {"gemma4-gqa",  8,  512, {1, 16},    .value_size = 512},
    {0},
};
static const struct kernel_shape delta_heads[] = {{"qwen3.5-delta", 4, 128, .tokens = {1, 32}}, {0}},
                                 index_heads[] = {{"glm-5-indexer", 32, 128, .tokens = {1, 8}}, {0}};
static const struct kernel_shape hidden[] = {{"qwen3-hidden", .columns = 2048, .tokens = {32}}, {0}},
                                 expert[] = {{"qwen3-expert", .columns = 768, .tokens = {32}}, {0}},
                                 head[]   = {{"qwen3-head", .columns = 128, .tokens = {512}}, {0}},
                                 router[] = {{"qwen3-router", .columns = 128, .tokens = {512}}, {0}};

static const char *const floats[] = {"f32"}, *const pairs[] = {"adjacent", "halves"},
                  *const activations[] = {"silu", "gelu", "clamped-silu"},
                  *const decays[] = {"by-head", "by-channel"};

static const struct kernel_family {
    const struct kernel_operation *operation;
    const struct kernel_shape *shapes;
    const char *const *type_names; // NULL for the tensor types
    int type_count;
} families[] = {
    {&multiply_operation,     matrices,    NULL,          TYPE_COUNT},
    {&attention_operation,    heads,       kv_type_names, KV_TYPE_COUNT},
    {&indexer_operation,      index_heads, kv_type_names, KV_TYPE_COUNT},
    {&delta_rule_operation,   delta_heads, decays,        COUNT_OF(decays)},
    {&prepare_operation,      hidden,      NULL,          TYPE_COUNT},
    {&normalise_operation,    hidden,      floats,        1},
    {&rotate_operation,       head,        pairs,         COUNT_OF(pairs)},
    {&activate_operation,     expert,      activations,   COUNT_OF(activations)},
    {&blend_operation,        hidden,      floats,        1},
    {&exponentiate_operation, router,      floats,        1},
    {&store_kv_operation,     head,        kv_type_names, KV_TYPE_COUNT},
    {&load_kv_operation,      head,        kv_type_names, KV_TYPE_COUNT},
};
// clang-format on

// What carries the time of Q4_K_M, Q8_0, Q4_0 and MXFP4 models. Most are hot, since waiting for memory hides
// a slower loop on one core that a server's bandwidth would expose; those from DRAM watch the prefetching.
static const char *const default_names[] = {
    "multiply/q4_k/qwen3-expert-up/t1/hot",    "multiply/q4_k/qwen3-expert-up/t1/dram",
    "multiply/q4_k/qwen3-expert-up/t32/hot",   "multiply/q4_k/qwen3-expert-up/t32/dram",
    "multiply/q6_k/qwen3-expert-down/t1/hot",  "multiply/q6_k/qwen3-expert-down/t32/hot",
    "multiply/q8_0/qwen3-expert-up/t1/hot",    "multiply/q8_0/qwen3-expert-up/t32/hot",
    "multiply/q4_0/qwen3-expert-up/t1/hot",    "multiply/q4_0/qwen3-expert-up/t32/hot",
    "multiply/mxfp4/gpt-oss-expert-up/t1/hot", "multiply/mxfp4/gpt-oss-expert-up/t16/hot",
    "attention/f16/qwen3-gqa/t1/hot",          "attention/f16/qwen3-gqa/t8/hot",
    "attention/q8_0/qwen3-gqa/t1/hot",         "attention/q8_0/qwen3-gqa/t8/hot",
    "attention/f16/kimi-k2-mla/t1/hot",        "prepare/q4_k/qwen3-hidden/t32/hot",
};

static void add_type(struct kernel_cases *cases, const struct kernel_family *family, int type) {
    struct kernel_case added = {.operation_name = family->operation->name,
                                .type_name =
                                    family->type_names ? family->type_names[type] : type_traits[type].name,
                                .operation = family->operation,
                                .type = type};
    for (added.shape = family->shapes; added.shape->name; added.shape++) {
        if (!family->type_names && added.shape->columns % type_traits[type].block) continue;
        for (int index = 0; index < COUNT_OF(added.shape->tokens) && added.shape->tokens[index]; index++)
            for (enum kernel_data from = 0; from < KERNEL_DATA_COUNT; from++) {
                added.tokens = added.shape->tokens[index];
                added.streams = from == FROM_DRAM;
                added.name = kept_text("%s/%s/%s/t%d/%s", added.operation_name, added.type_name,
                                       added.shape->name, added.tokens, kernel_data_names[from]);
                added.is_default = name_index(added.name, default_names, COUNT_OF(default_names)) >= 0;
                LIST_ADD(*cases, added);
            }
    }
}

struct kernel_cases kernel_cases_list(void) {
    struct kernel_cases cases = {0};
    for (const struct kernel_family *family = families; family < families + COUNT_OF(families); family++)
        for (int type = 0; type < family->type_count; type++) add_type(&cases, family, type);
    return cases;
}

struct option_row cases_option(struct text_list *patterns) {
    return (struct option_row){
        "cases",         0,
        "PATTERN",       "Only the cases of such names, as in 'multiply/q4_k/*'; may be repeated",
        parse_text_list, .destination = patterns};
}

bool case_matches(const char *name, struct text_list patterns) {
    FOR_EACH (pattern, patterns)
        if (fnmatch(*pattern, name, FNM_CASEFOLD) == 0) return true;
    return false;
}

bool patterns_check(struct text_list patterns, struct text_list names, struct error *error) {
    FOR_EACH (pattern, patterns) {
        bool is_found = false;
        FOR_EACH (name, names)
            is_found |= case_matches(*name, (struct text_list){.count = 1, .values = pattern});
        if (!is_found)
            return FAIL(error, STATUS_BAD_INPUT,
                        "no case matches '%s'; `moebench kernels --list` names the kernels'", *pattern);
    }
    return true;
}
