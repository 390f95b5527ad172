#include "results/engines.h"

#include <math.h>
#include <string.h>

#include "common/names.h"

EMBED_FILE(fitted_text, "results/fitted.json");

const char *const engine_kind_names[ENGINE_KIND_COUNT] = {"moebench", "llama.cpp", "ik_llama.cpp", "sglang"};

// docs/predict.md gives the meaning of each. The priors of llama.cpp and ik_llama.cpp are from runs on two
// cores of a Zen 5 guest, and from their graphs' nodes in a layer.
// clang-format off
const struct parameter_traits parameter_traits[PARAMETER_COUNT] = {
    //                                                  moebench  llama.cpp    ik  SGLang  ours, AVX2   doubt  most
    [PARAMETER_READ_SHARE]      = {"read_share",       {    0.93,      0.85, 0.88,   0.85,       0.93},  0.15,    1},
    [PARAMETER_CORE_SHARE]      = {"core_share",       {       1,         1,    1,      1,        0.8},  0.15,    1},
    [PARAMETER_REMOTE_SHARE]    = {"remote_share",     {     0.8,       0.3,  0.3,    0.8,        0.8},   0.6,    1},
    [PARAMETER_UNPLACED_SHARE]  = {"unplaced_share",   {     1.8,       0.8,  0.8,    1.8,        1.8},   0.4,    2},
    [PARAMETER_DIE_SHARE]       = {"die_share",        {       1,       0.7,  0.7,      1,          1},   0.3,    1},
    [PARAMETER_OVERLAP]         = {"overlap",          {       4,         3,    3,      3,          4},   0.3,    8},
    [PARAMETER_LAYER_STEPS]     = {"layer_steps",      {       8,        20,   15,     20,          8},   0.8, 1000},
    [PARAMETER_ROUTING_STEPS]   = {"routing_steps",    {       3,        20,   15,     20,          3},   0.8, 1000},
    [PARAMETER_PRODUCT_SHARE]   = {"product_share",    {    0.75,      0.17,  0.4,    0.6,       0.75},   0.5,    1},
    [PARAMETER_WIDTH_POWER]     = {"width_power",      {       1,       0.7,  0.7,      1,          1},   0.4,    1},
    [PARAMETER_AMX_GAIN]        = {"amx_gain",         {       1,       1.5,    1,      6,          1},   0.4,   16},
    [PARAMETER_Q4_0_GAIN]       = {"q4_0_gain",        {       1,       1.8,    1,      1,          1},   0.3,   16},
    [PARAMETER_BYTE_SHARE]      = {"byte_share",       {       1,         1,    1,      1,        0.6},   0.3,    1},
    [PARAMETER_ARM_K_SHARE]     = {"arm_k_share",      {       1,       0.5,    1,      1,          1},   0.5,    1},
    [PARAMETER_EXPERT_SHARE]    = {"expert_share",     {    0.95,       0.6,  0.7,    0.7,       0.95},   0.5,    1},
    [PARAMETER_UNPACK_TOKENS]   = {"unpack_tokens",    {       1,         1,    2,      2,          1},   0.7,  100},
    [PARAMETER_SPLIT_COST]      = {"split_cost",       {       1,         1,    1,      1,          2},   0.4,   10},
    [PARAMETER_ATTENTION_SHARE] = {"attention_share",  {     0.8,      0.15,  0.5,    0.5,        0.8},   0.6,    4},
    [PARAMETER_ATTENTION_ROWS]  = {"attention_rows",   {       3,        20,   10,     10,          3},   0.8, 1000},
    [PARAMETER_HALVING_THREADS] = {"halving_threads",  {     400,       150,  150,    400,        400},   0.8,  1e5},
    [PARAMETER_ACTIVATION_COST] = {"activation_cost",  {      20,        60,   40,     40,         20},   0.7,  1e4},
};
// clang-format on

bool engine_kind_of(const char *text, enum engine_kind *engine) {
    // The fork's name holds the original's, so later names come first.
    for (int kind = ENGINE_KIND_COUNT - 1; kind >= 0; kind--)
        if (name_find(text, engine_kind_names[kind])) {
            *engine = kind;
            return true;
        }
    return false;
}

int profile_of(enum engine_kind engine, const struct core_design *design) {
    return engine == ENGINE_MOEBENCH && design->family == FAMILY_AVX2 ? PROFILE_MOEBENCH_AVX2 : (int)engine;
}

const char *profile_name(int profile) {
    return profile == PROFILE_MOEBENCH_AVX2 ? "moebench:avx2" : engine_kind_names[profile];
}

const char *engine_caveat(const char *engine, const char *vendor, const char *model) {
    bool applies = !strcmp(engine, engine_kind_names[ENGINE_LLAMA_CPP]) &&
                   !strcmp(vendor, vendor_names[VENDOR_ARM]) && strcasestr(model, "_k");
    return applies
               ? "llama.cpp's K-quants on Arm were fitted to a build of February 2025. Builds that repack them prefill two to three times as fast."
               : NULL;
}

const json_t *fitted_built_in(void) {
    static json_t *fitted;
    if (!fitted) fitted = json_loads(fitted_text, 0, NULL);
    return fitted;
}

const json_t *fitted_profile(const json_t *fitted, int profile) {
    return json_object_get(field_at(fitted ? fitted : fitted_built_in(), "engines"), profile_name(profile));
}

void fitted_parameters(const json_t *fitted, int profile, double parameters[PARAMETER_COUNT]) {
    const json_t *values = field_at(fitted_profile(fitted, profile), "parameters");
    for (int index = 0; index < PARAMETER_COUNT; index++) {
        const struct parameter_traits *traits = &parameter_traits[index];
        double value = field_number(values, traits->name);
        parameters[index] = value > 0 ? fmin(value, traits->most) : traits->priors[profile];
    }
}
