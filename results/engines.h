// The engines that can be predicted, and the parameters that say how well each uses a machine.
#pragma once

#include "results/core_designs.h"
#include "results/fields.h"

enum engine_kind { ENGINE_MOEBENCH, ENGINE_LLAMA_CPP, ENGINE_IK_LLAMA_CPP, ENGINE_SGLANG, ENGINE_KIND_COUNT };
extern const char *const engine_kind_names[ENGINE_KIND_COUNT]; // "moebench", "llama.cpp", ...

// The engine that a free text such as "ik_llama.cpp (fork)" names. False for any other, Ollama too.
bool engine_kind_of(const char *text, enum engine_kind *engine);

// What the fit is known to get wrong about an engine on such a vendor and model, as a sentence; or NULL.
const char *engine_caveat(const char *engine, const char *vendor, const char *model);

// Each engine has a set of parameters under its own number. Our AVX2 kernels, which are of another design,
// have one more.
enum { PROFILE_MOEBENCH_AVX2 = ENGINE_KIND_COUNT, PROFILE_COUNT };
int profile_of(enum engine_kind engine, const struct core_design *design);
const char *profile_name(int profile);

enum parameter {
    PARAMETER_READ_SHARE,
    PARAMETER_CORE_SHARE,
    PARAMETER_REMOTE_SHARE,
    PARAMETER_UNPLACED_SHARE,
    PARAMETER_DIE_SHARE,
    PARAMETER_OVERLAP,
    PARAMETER_LAYER_STEPS,
    PARAMETER_ROUTING_STEPS,
    PARAMETER_PRODUCT_SHARE,
    PARAMETER_WIDTH_POWER,
    PARAMETER_AMX_GAIN,
    PARAMETER_Q4_0_GAIN,
    PARAMETER_BYTE_SHARE,
    PARAMETER_ARM_K_SHARE,
    PARAMETER_EXPERT_SHARE,
    PARAMETER_UNPACK_TOKENS,
    PARAMETER_SPLIT_COST,
    PARAMETER_ATTENTION_SHARE,
    PARAMETER_ATTENTION_ROWS,
    PARAMETER_HALVING_THREADS,
    PARAMETER_ACTIVATION_COST,
    PARAMETER_COUNT,
};

// A fit starts from the prior, and returns to it where the runs say nothing.
struct parameter_traits {
    const char *name;
    double priors[PROFILE_COUNT];
    double doubt; // the standard deviation of the prior's logarithm
    double most;
};

extern const struct parameter_traits parameter_traits[PARAMETER_COUNT];

// results/fitted.json, as `moebench fit` wrote it. The caller does not own it.
const json_t *fitted_built_in(void);

// The profile's entry in `fitted`, which may be NULL for the built-in one.
const json_t *fitted_profile(const json_t *fitted, int profile);

// Those that the entry lacks are the priors.
void fitted_parameters(const json_t *fitted, int profile, double parameters[PARAMETER_COUNT]);
