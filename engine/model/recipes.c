#include "engine/model/internal.h"

#include <string.h>
#include <strings.h>

static const struct quant_recipe recipes[] = {
    {"f32", TYPE_F32, TYPE_F32, RECIPE_PLAIN},
    {"f16", TYPE_F16, TYPE_F16, RECIPE_PLAIN},
    {"bf16", TYPE_BF16, TYPE_BF16, RECIPE_PLAIN},
    {"q8_0", TYPE_Q8_0, TYPE_Q8_0, RECIPE_PLAIN},
    {"q6_k", TYPE_Q6_K, TYPE_Q6_K, RECIPE_PLAIN},
    {"q5_k_m", TYPE_Q5_K, TYPE_Q6_K, RECIPE_MEDIUM},
    {"q5_k_s", TYPE_Q5_K, TYPE_Q5_K, RECIPE_PLAIN},
    {"q5_1", TYPE_Q5_1, TYPE_Q5_1, RECIPE_PLAIN},
    {"q5_0", TYPE_Q5_0, TYPE_Q5_0, RECIPE_PLAIN},
    {"q4_k_m", TYPE_Q4_K, TYPE_Q6_K, RECIPE_MEDIUM},
    {"q4_k_s", TYPE_Q4_K, TYPE_Q5_K, RECIPE_SMALL},
    {"q4_1", TYPE_Q4_1, TYPE_Q4_1, RECIPE_PLAIN},
    {"q4_0", TYPE_Q4_0, TYPE_Q4_0, RECIPE_PLAIN},
    {"iq4_nl", TYPE_IQ4_NL, TYPE_Q5_K, RECIPE_NONLINEAR},
    {"iq4_xs", TYPE_IQ4_XS, TYPE_Q5_K, RECIPE_NONLINEAR},
    {"mxfp4", TYPE_MXFP4, TYPE_Q8_0, RECIPE_EXPERTS},
    {"q3_k_m", TYPE_Q3_K, TYPE_Q4_K, RECIPE_LOW_BIT},
    {"q3_k_s", TYPE_Q3_K, TYPE_Q3_K, RECIPE_PLAIN},
    {"q2_k", TYPE_Q2_K, TYPE_Q3_K, RECIPE_LOW_BIT},
};

const struct quant_recipe *recipe_at(int index) { return index < COUNT_OF(recipes) ? &recipes[index] : NULL; }

// clang-format off
static const struct {
    const char *name;
    struct recipe_proxy proxy;
} proxies[] = {
    {"tq1_0",   {"q4_k_s", 1.9}},  {"iq1_s",   {"q4_k_s", 1.8}},  {"iq1_m",   {"q4_k_s", 2.0}},
    {"iq2_xxs", {"q4_k_s", 2.3}},  {"iq2_xs",  {"q4_k_s", 2.4}},  {"iq2_s",   {"q4_k_s", 2.5}},
    {"iq2_m",   {"q4_k_s", 2.7}},  {"iq2_ks",  {"q5_k_s", 2.4}},  {"iq2_k",   {"q5_k_s", 2.7}},
    {"iq2_kl",  {"q5_k_s", 2.9}},  {"q2_k_s",  {"q2_k", 0}},      {"q2_k_xs", {"q2_k", 2.6}},
    {"q2_k_l",  {"q2_k", 0}},      {"q2_k_xl", {"q4_k_m", 2.9}},  {"iq3_xxs", {"q4_k_s", 3.2}},
    {"iq3_xs",  {"q4_k_s", 3.4}},  {"iq3_s",   {"q3_k_s", 0}},    {"iq3_m",   {"q4_k_s", 3.6}},
    {"iq3_ks",  {"q5_k_s", 3.5}},  {"iq3_k",   {"q5_k_s", 3.8}},  {"q3_k",    {"q3_k_m", 0}},
    {"q3_k_l",  {"q4_k_s", 4.2}},  {"q3_k_xl", {"q4_k_m", 3.6}},  {"iq4_kss", {"iq4_xs", 4.1}},
    {"iq4_ks",  {"iq4_xs", 0}},    {"iq4_k",   {"q4_k_s", 0}},    {"q4_k",    {"q4_k_m", 0}},
    {"q4_k_l",  {"q4_k_m", 0}},    {"q4_k_xl", {"q4_k_m", 0}},    {"iq5_ks",  {"q5_k_s", 5.3}},
    {"iq5_k",   {"q5_k_s", 0}},    {"q5_k",    {"q5_k_m", 0}},    {"q5_k_xl", {"q5_k_m", 0}},
    {"iq6_k",   {"q6_k", 0}},      {"q6_k_xl", {"q6_k", 6.9}},    {"q8_k_xl", {"q8_0", 9.2}},
    {"q8",      {"q8_0", 0}},      {"int8",    {"q8_0", 8}},      {"w8a8",    {"q8_0", 8}},
    {"fp8",     {"q8_0", 8}},      {"int4",    {"q4_0", 4.25}},   {"awq",     {"q4_0", 4.25}},
    {"fp16",    {"f16", 0}},       {"fp32",    {"f32", 0}},       {"mxfp4_moe", {"mxfp4", 0}},
};
// clang-format on

struct recipe_proxy recipe_proxy(const char *name) {
    static const char *const repackings[] = {"_r4", "_r8", "_4_4", "_4_8", "_8_8"};
    const char *core = strncasecmp(name, "ud-", 3) == 0 ? name + 3 : name;
    size_t length = strlen(core);
    for (int index = 0; index < COUNT_OF(repackings); index++) {
        size_t ending = strlen(repackings[index]);
        if (length > ending && strcasecmp(core + length - ending, repackings[index]) == 0) length -= ending;
    }
    for (int index = 0; index < COUNT_OF(proxies); index++)
        if (strlen(proxies[index].name) == length && strncasecmp(proxies[index].name, core, length) == 0)
            return proxies[index].proxy;
    for (int index = 0; length < strlen(name) && index < COUNT_OF(recipes); index++)
        if (strlen(recipes[index].name) == length && strncasecmp(recipes[index].name, core, length) == 0)
            return (struct recipe_proxy){recipes[index].name, 0};
    return (struct recipe_proxy){0};
}

// The first and last eighth, and every third layer between.
static bool is_favoured(int layer, int layers) {
    return layer < layers / 8 || layer >= 7 * layers / 8 || (layer - layers / 8) % 3 == 2;
}

static enum tensor_type value_type(const struct quant_recipe *recipe, const struct hparams *hparams,
                                   int layers, int layer) {
    int group = gqa_group(&hparams->specs[layer]);
    enum tensor_type type = recipe->base;
    switch (recipe->rule) {
    case RECIPE_SMALL: type = layer < 4 ? recipe->raised : type; break;
    case RECIPE_MEDIUM: type = is_favoured(layer, layers) ? recipe->raised : type; break;
    case RECIPE_NONLINEAR: type = group >= 4 ? recipe->raised : type; break;
    case RECIPE_LOW_BIT:
        type = type == TYPE_Q3_K && layer < 2 ? TYPE_Q5_K : group >= 4 ? TYPE_Q4_K : recipe->raised;
        break;
    default: break;
    }
    bool is_70b = layers == 80 && !hparams->experts && group > 1;
    return is_70b && (type == TYPE_Q3_K || type == TYPE_Q4_K) ? TYPE_Q5_K : type;
}

static enum tensor_type down_type(const struct quant_recipe *recipe, int layers, int layer) {
    switch (recipe->rule) {
    case RECIPE_SMALL:
    case RECIPE_NONLINEAR: return layer < layers / 8 ? recipe->raised : recipe->base;
    case RECIPE_MEDIUM: return is_favoured(layer, layers) ? recipe->raised : recipe->base;
    case RECIPE_LOW_BIT: return recipe->base == TYPE_Q3_K && layer < layers / 16 ? TYPE_Q5_K : recipe->raised;
    default: return recipe->base;
    }
}

static enum tensor_type wanted_type(const struct quant_recipe *recipe, const struct hparams *hparams,
                                    int layers, enum role role, int layer) {
    enum tensor_type base = recipe->base;
    if (!is_quantised(type_traits[base]) || base == TYPE_Q8_0) return base;
    if (recipe->rule == RECIPE_EXPERTS)
        return role_extent(hparams, role, layer).copies > 1 ? base : recipe->raised;
    if (hparams->experts == 8 && (role == ROLE_KEY || role == ROLE_VALUE)) return TYPE_Q8_0;
    switch (role) {
    case ROLE_LM_HEAD: return TYPE_Q6_K;
    case ROLE_QUERY: // as one tensor with the keys and values
        if (!hparams->architecture->fuses_matrices || recipe->rule != RECIPE_MEDIUM) return base;
        return base == TYPE_Q4_K ? TYPE_Q5_K : TYPE_Q6_K;
    case ROLE_VALUE: return value_type(recipe, hparams, layers, layer);
    case ROLE_ATTENTION_OUTPUT:
        if (hparams->experts == 8)
            return type_traits[base].bits <= 4 && base != TYPE_Q4_0 && base != TYPE_Q4_1 ? TYPE_Q5_K : base;
        return recipe->rule == RECIPE_LOW_BIT ? recipe->raised : base;
    case ROLE_DOWN:
    case ROLE_SHARED_DOWN:
    case ROLE_EXPERT_DOWN: return down_type(recipe, layers, layer);
    default: return base;
    }
}

// What a row that is not whole super-blocks gets instead.
static enum tensor_type fallback_type(enum tensor_type wanted) {
    switch (wanted) {
    case TYPE_Q4_K: return TYPE_Q5_0;
    case TYPE_Q5_K: return TYPE_Q5_1;
    case TYPE_Q6_K: return TYPE_Q8_0;
    default: return TYPE_IQ4_NL;
    }
}

enum tensor_type recipe_type(const struct quant_recipe *recipe, const struct hparams *hparams, int layers,
                             enum role role, int layer) {
    if (!role_is_matrix(role) || role == ROLE_ROUTER) return TYPE_F32;
    bool keeps_experts = hparams->architecture->has_mxfp4_experts && recipe->base != TYPE_F32;
    enum tensor_type type = keeps_experts && role_is_expert(role)
                                ? TYPE_MXFP4
                                : wanted_type(recipe, hparams, layers, role, layer);
    int columns = role_extent(hparams, role, layer).columns;
    if (columns % type_traits[type].block == 0) return type;
    return columns % SMALL_BLOCK ? TYPE_F16 : fallback_type(type);
}
