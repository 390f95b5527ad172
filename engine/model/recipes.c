#include "engine/model/internal.h"

#include <string.h>
#include <strings.h>

#include "common/memory.h"
#include "common/text.h"

// clang-format off
#define ENDS(head, embedding) [ROLE_LM_HEAD] = (head), [ROLE_EMBEDDING] = (embedding)
#define QUERY_AND_KEY(type) [ROLE_QUERY] = (type), [ROLE_KEY] = (type)
#define EXPERTS(gate_and_up, down) \
    [ROLE_EXPERT_GATE] = (gate_and_up), [ROLE_EXPERT_UP] = (gate_and_up), [ROLE_EXPERT_DOWN] = (down)

static const struct quant_recipe recipes[] = {
    {"f32", TYPE_F32, TYPE_F32, .rule = RECIPE_PLAIN},
    {"f16", TYPE_F16, TYPE_F16, .rule = RECIPE_PLAIN},
    {"bf16", TYPE_BF16, TYPE_BF16, .rule = RECIPE_PLAIN},
    {"q8_0", TYPE_Q8_0, TYPE_Q8_0, .rule = RECIPE_PLAIN},
    {"q6_k", TYPE_Q6_K, TYPE_Q6_K, .rule = RECIPE_PLAIN},
    {"q5_k_m", TYPE_Q5_K, TYPE_Q6_K, .rule = RECIPE_MEDIUM},
    {"q5_k_s", TYPE_Q5_K, TYPE_Q5_K, .rule = RECIPE_PLAIN},
    {"q5_1", TYPE_Q5_1, TYPE_Q5_1, .rule = RECIPE_PLAIN},
    {"q5_0", TYPE_Q5_0, TYPE_Q5_0, .rule = RECIPE_PLAIN},
    {"q4_k_m", TYPE_Q4_K, TYPE_Q6_K, .rule = RECIPE_MEDIUM},
    {"q4_k_s", TYPE_Q4_K, TYPE_Q5_K, .rule = RECIPE_SMALL},
    {"q4_1", TYPE_Q4_1, TYPE_Q4_1, .rule = RECIPE_PLAIN},
    {"q4_0", TYPE_Q4_0, TYPE_Q4_0, .rule = RECIPE_PLAIN},
    {"iq4_nl", TYPE_IQ4_NL, TYPE_Q5_K, .rule = RECIPE_NONLINEAR},
    {"iq4_xs", TYPE_IQ4_XS, TYPE_Q5_K, .rule = RECIPE_NONLINEAR},
    {"mxfp4", TYPE_MXFP4, TYPE_Q8_0, .rule = RECIPE_EXPERTS},
    {"q3_k_m", TYPE_Q3_K, TYPE_Q4_K, .rule = RECIPE_LOW_BIT},
    {"q3_k_s", TYPE_Q3_K, TYPE_Q3_K, .rule = RECIPE_PLAIN},
    {"q2_k", TYPE_Q2_K, TYPE_Q3_K, .rule = RECIPE_LOW_BIT},
    // As llama-quantize makes them when it has an importance matrix.
    {"iq3_m", TYPE_IQ3_S, TYPE_Q4_K, .rule = RECIPE_I_QUANT, {[ROLE_ATTENTION_OUTPUT] = TYPE_Q4_K}},
    {"iq3_s", TYPE_IQ3_S, TYPE_IQ3_S, .rule = RECIPE_I_QUANT},
    {"iq3_xs", TYPE_IQ3_S, TYPE_IQ3_S, .rule = RECIPE_I_QUANT_LEAN, {QUERY_AND_KEY(TYPE_IQ3_XXS)}},
    {"iq3_xxs", TYPE_IQ3_XXS, TYPE_IQ3_XXS, .rule = RECIPE_I_QUANT,
     {ENDS(TYPE_Q5_K, TYPE_IQ3_S), QUERY_AND_KEY(TYPE_IQ2_S), [ROLE_ATTENTION_OUTPUT] = TYPE_IQ3_S}},
    {"iq2_m", TYPE_IQ2_S, TYPE_IQ3_S, .rule = RECIPE_I_QUANT,
     {ENDS(TYPE_Q5_K, TYPE_IQ3_S), [ROLE_ATTENTION_OUTPUT] = TYPE_IQ3_S}},
    {"iq2_s", TYPE_IQ2_XS, TYPE_IQ3_S, .rule = RECIPE_I_QUANT,
     {ENDS(TYPE_Q5_K, TYPE_IQ3_S), [ROLE_ATTENTION_OUTPUT] = TYPE_IQ3_S}},
    {"iq2_xs", TYPE_IQ2_XS, TYPE_Q2_K, .rule = RECIPE_I_QUANT, {ENDS(TYPE_Q5_K, TYPE_Q2_K)}},
    {"iq2_xxs", TYPE_IQ2_XXS, TYPE_Q2_K, .rule = RECIPE_I_QUANT, {ENDS(TYPE_Q5_K, TYPE_Q2_K)}},
    {"iq1_m", TYPE_IQ1_M, TYPE_Q2_K, .rule = RECIPE_I_QUANT,
     {ENDS(TYPE_Q5_K, TYPE_Q2_K), [ROLE_ATTENTION_OUTPUT] = TYPE_IQ2_XXS}},
    {"iq1_s", TYPE_IQ1_S, TYPE_Q2_K, .rule = RECIPE_I_QUANT,
     {ENDS(TYPE_Q5_K, TYPE_Q2_K), [ROLE_ATTENTION_OUTPUT] = TYPE_IQ2_XXS}},
    // Inferred from what is reported of published files; docs/models.md says how.
    {"q4_x", TYPE_Q8_0, TYPE_Q8_0, .rule = RECIPE_PLAIN, {EXPERTS(TYPE_Q4_0, TYPE_Q4_0)}},
    {"ud-q4_k_xl", TYPE_Q4_K, TYPE_Q5_K, .rule = RECIPE_MEDIUM,
     {[ROLE_KEY_UP] = TYPE_Q8_0, [ROLE_VALUE_UP] = TYPE_Q8_0}},
    {"ud-q2_k_xl", TYPE_Q4_K, TYPE_Q6_K, .rule = RECIPE_MEDIUM, {EXPERTS(TYPE_IQ2_XS, TYPE_IQ3_XXS)}},
};
// clang-format on

const struct quant_recipe *recipe_at(int index) { return index < COUNT_OF(recipes) ? &recipes[index] : NULL; }

static bool is_name(const char *name, const char *text, size_t length) {
    return strlen(name) == length && strncasecmp(name, text, length) == 0;
}

static const struct quant_recipe *find_recipe(const char *text, size_t length) {
    for (int index = 0; index < COUNT_OF(recipes); index++)
        if (is_name(recipes[index].name, text, length)) return &recipes[index];
    return NULL;
}

const struct quant_recipe *recipe_named(const char *text) { return find_recipe(text, strcspn(text, "+")); }

static bool choose_type(struct quant_recipe *recipe, const char *role_text, const char *type_text,
                        struct error *error) {
    struct text_list types = {0}, roles = {0};
    for (int type = 0; type < TYPE_COUNT; type++) LIST_ADD(types, type_traits[type].name);
    int type = text_list_find(types, type_text);
    LIST_ADD(roles, "experts");
    for (int role = 0; role < ROLE_COUNT; role++) {
        if (!role_is_matrix(role) || role == ROLE_ROUTER) continue;
        const char *stem = role_traits[role].stem;
        if (text_list_find(roles, stem) < 0) LIST_ADD(roles, stem);
        if (!text_equals(role_text, stem) && !(role_is_expert(role) && text_equals(role_text, "experts")))
            continue;
        recipe->exceptions[role] = type;
        recipe->is_chosen[role] = true;
    }
    if (text_list_find(roles, role_text) < 0)
        return FAIL(error, STATUS_BAD_INPUT, "unknown role '%.40s'; there are %s", role_text,
                    text_list_join(roles, ", "));
    return type >= 0 || FAIL(error, STATUS_BAD_INPUT, "unknown tensor type '%.40s' for %s; there are %s",
                             type_text, role_text, text_list_join(types, ", "));
}

const struct quant_recipe *recipe_with_choices(const struct quant_recipe *recipe, const char *text,
                                               struct error *error) {
    struct quant_recipe *changed = keep_copy(recipe, sizeof *recipe);
    char *rest = text_lower(text);
    for (strsep(&rest, "+"); rest;) {
        char *type = strsep(&rest, "+"), *role = strsep(&type, "=");
        if (!choose_type(changed, role, type ? type : "", error)) return NULL;
    }
    return changed;
}

// A row with a recipe's name is for Unsloth's "UD-" mix of that name, which keeps more bits outside the
// experts.
// clang-format off
static const struct {
    const char *name;
    struct recipe_proxy proxy;
} proxies[] = {
    {"tq1_0",   {"q4_k_s", 1.9}},  {"iq1_s",   {"q4_k_s", 1.8}},  {"iq1_m",   {"q4_k_s", 2.0}},
    {"iq2_xxs", {"q4_k_s", 2.3}},  {"iq2_xs",  {"q4_k_s", 2.4}},  {"iq2_s",   {"q4_k_s", 2.5}},
    {"iq2_m",   {"q4_k_s", 2.7}},  {"iq2_ks",  {"q5_k_s", 2.4}},  {"iq2_k",   {"q5_k_s", 2.7}},
    {"iq2_kl",  {"q5_k_s", 2.9}},  {"q2_k_s",  {"q2_k", 0}},      {"q2_k_xs", {"q2_k", 2.6}},
    {"q2_k_l",  {"q2_k", 0}},      {"q2_k_xl", {"ud-q2_k_xl", 0}},  {"iq3_xxs", {"q4_k_s", 3.2}},
    {"iq3_xs",  {"q4_k_s", 3.4}},  {"iq3_s",   {"q3_k_s", 0}},    {"iq3_m",   {"q4_k_s", 3.6}},
    {"iq3_ks",  {"q5_k_s", 3.5}},  {"iq3_k",   {"q5_k_s", 3.8}},  {"q3_k",    {"q3_k_m", 0}},
    {"q3_k_l",  {"q4_k_s", 4.2}},  {"q3_k_xl", {"q4_k_m", 3.6}},  {"iq4_kss", {"iq4_xs", 4.1}},
    {"iq4_ks",  {"iq4_xs", 0}},    {"iq4_k",   {"q4_k_s", 0}},    {"q4_k",    {"q4_k_m", 0}},
    {"q4_k_l",  {"q4_k_m", 0}},    {"q4_k_xl", {"ud-q4_k_xl", 0}},    {"iq5_ks",  {"q5_k_s", 5.3}},
    {"iq5_k",   {"q5_k_s", 0}},    {"q5_k",    {"q5_k_m", 0}},    {"q5_k_xl", {"q5_k_m", 0}},
    {"iq6_k",   {"q6_k", 0}},      {"q6_k_xl", {"q6_k", 6.9}},    {"q8_k_xl", {"q8_0", 9.2}},
    {"q8",      {"q8_0", 0}},      {"int8",    {"q8_0", 8}},      {"w8a8",    {"q8_0", 8}},
    {"fp8",     {"q8_0", 8}},      {"int4",    {"q4_0", 4.25}},   {"awq",     {"q4_0", 4.25}},
    {"fp16",    {"f16", 0}},       {"fp32",    {"f32", 0}},       {"mxfp4_moe", {"mxfp4", 0}},
};
// clang-format on

struct recipe_proxy recipe_proxy(const char *name) {
    static const char *const repackings[] = {"_r4", "_r8", "_4_4", "_4_8", "_8_8"};
    if (recipe_named(name)) return (struct recipe_proxy){0};
    const char *core = strncasecmp(name, "ud-", 3) == 0 ? name + 3 : name;
    size_t length = strlen(core);
    for (int index = 0; index < COUNT_OF(repackings); index++) {
        size_t ending = strlen(repackings[index]);
        if (length > ending && strcasecmp(core + length - ending, repackings[index]) == 0) length -= ending;
    }
    const struct quant_recipe *plain = find_recipe(core, length);
    for (int index = 0; (core != name || !plain) && index < COUNT_OF(proxies); index++)
        if (is_name(proxies[index].name, core, length)) return proxies[index].proxy;
    return (struct recipe_proxy){plain ? plain->name : NULL, 0};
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
    case RECIPE_I_QUANT:
    case RECIPE_I_QUANT_LEAN:
        if (type_traits[type].bits < 3)
            return group >= 4 || hparams->experts >= 4 ? TYPE_Q4_K : recipe->raised;
        type = group >= 4 ? TYPE_Q4_K : recipe->raised;
        break;
    default: break;
    }
    bool is_70b = layers == 80 && !hparams->experts && group > 1;
    return is_70b && (type == TYPE_Q3_K || type == TYPE_Q4_K) ? TYPE_Q5_K : type;
}

static enum tensor_type down_type(const struct quant_recipe *recipe, int layers, int layer) {
    switch (recipe->rule) {
    case RECIPE_SMALL:
    case RECIPE_I_QUANT:
    case RECIPE_NONLINEAR: return layer < layers / 8 ? recipe->raised : recipe->base;
    case RECIPE_MEDIUM: return is_favoured(layer, layers) ? recipe->raised : recipe->base;
    case RECIPE_LOW_BIT: return recipe->base == TYPE_Q3_K && layer < layers / 16 ? TYPE_Q5_K : recipe->raised;
    default: return recipe->base;
    }
}

// A dense model's feed-forward takes the exceptions of the experts that it lacks.
static enum role exception_role(const struct quant_recipe *recipe, const struct hparams *hparams,
                                enum role role) {
    if (hparams->experts || recipe->is_chosen[role]) return role;
    return role == ROLE_GATE   ? ROLE_EXPERT_GATE
           : role == ROLE_UP   ? ROLE_EXPERT_UP
           : role == ROLE_DOWN ? ROLE_EXPERT_DOWN
                               : role;
}

// llama-quantize spends more on attention in a model of 8 experts. TYPE_F32 where that changes nothing.
static enum tensor_type mixtral_type(enum tensor_type base, enum role role) {
    struct type_traits type = type_traits[base];
    if (role == ROLE_KEY || role == ROLE_VALUE)
        return has_codebook(type) && type.bits < 3 ? TYPE_Q4_K : TYPE_Q8_0;
    return role == ROLE_ATTENTION_OUTPUT && type.bits <= 4 && base != TYPE_Q4_0 && base != TYPE_Q4_1
               ? TYPE_Q5_K
               : TYPE_F32;
}

static enum tensor_type wanted_type(const struct quant_recipe *recipe, const struct hparams *hparams,
                                    int layers, enum role role, int layer) {
    enum tensor_type base = recipe->base;
    enum role excepted = exception_role(recipe, hparams, role);
    if (recipe->is_chosen[excepted]) return recipe->exceptions[excepted];
    if (hparams->architecture->has_mxfp4_experts && role_is_expert(role) && base != TYPE_F32)
        return TYPE_MXFP4;
    if (!is_quantised(type_traits[base])) return base;
    if (recipe->rule == RECIPE_EXPERTS)
        return role_extent(hparams, role, layer).copies > 1 ? base : recipe->raised;
    if (hparams->experts == 8 && mixtral_type(base, role) != TYPE_F32) return mixtral_type(base, role);
    if (recipe->exceptions[excepted] != TYPE_F32) return recipe->exceptions[excepted];
    if (base == TYPE_Q8_0) return base;
    switch (role) {
    case ROLE_LM_HEAD: return TYPE_Q6_K;
    case ROLE_QUERY: // as one tensor with the keys and values
        if (!hparams->architecture->fuses_matrices || recipe->rule != RECIPE_MEDIUM) return base;
        return base == TYPE_Q4_K ? TYPE_Q5_K : TYPE_Q6_K;
    case ROLE_VALUE: return value_type(recipe, hparams, layers, layer);
    case ROLE_ATTENTION_OUTPUT: return recipe->rule == RECIPE_LOW_BIT ? recipe->raised : base;
    case ROLE_GATE:
    case ROLE_UP:
    case ROLE_SHARED_GATE:
    case ROLE_SHARED_UP:
    case ROLE_EXPERT_GATE:
    case ROLE_EXPERT_UP:
        return recipe->rule == RECIPE_I_QUANT_LEAN && layer >= layers / 8 && layer < 7 * layers / 8
                   ? TYPE_IQ3_XXS
                   : base;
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
    // Hyper-connections mix through 24 rows. Gated streams have full matrices, which are quantised.
    bool is_small_mix =
        (role == ROLE_MIXER_MIX || role == ROLE_FFN_MIX) && hparams->architecture->residual != RESIDUAL_GATED;
    if (!role_is_matrix(role) || role == ROLE_ROUTER || role == ROLE_INDEX_WEIGHTS || is_small_mix)
        return TYPE_F32;
    enum tensor_type type = wanted_type(recipe, hparams, layers, role, layer);
    int columns = role_extent(hparams, role, layer).columns;
    if (columns % type_traits[type].block == 0) return type;
    return columns % SMALL_BLOCK ? TYPE_F16 : fallback_type(type);
}
