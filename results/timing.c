#include "results/timing.h"

#include <math.h>

#include "results/roofline.h"

const char *const resource_names[RESOURCE_COUNT] = {"memory", "compute", "coordination"};

enum { PROMPT_TOKENS = 512, NEW_TOKENS = 128, BATCH = 512 };

// Up to this many queries our AVX2 attention runs at about fp32's speed, even in int16, whose conversion they
// hardly repay.
enum { AVX2_HALF_BAND = 8 };

// For more tokens than these our AVX2 kernels read one stream, which a Zen 3 core does at 19 GB/s and not 28.
enum { AVX2_STREAMED_TOKENS = 2 };
static const double ONE_STREAM_SHARE = 0.68;

// After a barrier, the first lines of each thread's stream arrive with nothing to hide their latency.
static const double RESTART_SECONDS = 1e-6;

// The `kernel_int8` of the cores that `product_share` is stated for.
static const double REFERENCE_INT8 = 128;

struct query query_with_defaults(struct query query, const struct hardware *hardware) {
    if (!query.threads) query.threads = hardware->cores;
    if (!query.tokens) query.tokens = query.phase == PHASE_PREFILL ? PROMPT_TOKENS : NEW_TOKENS;
    if (!query.sequences) query.sequences = 1;
    if (!query.batch) query.batch = BATCH;
    return query;
}

// A kernel takes (1 + fetch_tokens / tokens) / rate for an operation: fetching and unpacking a weight, or a
// position of the cache, costs as much as multiplying it by `fetch_tokens` tokens.
struct kernel_cost {
    double rate, fetch_tokens;
};

struct scene scene_make(const struct demand *demand, const struct hardware *hardware, struct query query) {
    return (struct scene){demand, hardware, query, hardware_ceilings(hardware, query.threads),
                          hardware_barrier_seconds(hardware, query.threads)};
}

// Our AVX2 kernels keep fewer reads in flight than a plain loop, which shows until the cores fill a link.
// Their `read_share` is then what waiting for the slowest thread leaves.
static double engine_gbs(const struct scene *scene, double tokens, const double *parameters) {
    if (scene_profile(scene) != PROFILE_MOEBENCH_AVX2)
        return scene->ceilings.read_gbs * parameters[PARAMETER_READ_SHARE];
    double core_share =
        parameters[PARAMETER_CORE_SHARE] * (tokens > AVX2_STREAMED_TOKENS ? ONE_STREAM_SHARE : 1);
    return hardware_read_gbs(scene->hardware, scene->query.threads, core_share) *
           (scene->query.threads > 1 ? parameters[PARAMETER_READ_SHARE] : 1);
}

// Bytes a second, of weights that `tokens` share. The ceiling has every thread read memory of its own node,
// which few engines arrange.
static double read_rate(const struct scene *scene, double tokens, const double *parameters) {
    int sockets = MIN(scene->hardware->sockets, scene->query.threads);
    double sockets_worth = sockets > 1 && scene->query.ignores_numa
                               ? parameters[PARAMETER_UNPLACED_SHARE]
                               : 1 + (sockets - 1) * parameters[PARAMETER_REMOTE_SHARE];
    double remote_dies = 1 - 1.0 / scene->hardware->memory_dies;
    return 1e9 * engine_gbs(scene, tokens, parameters) * sockets_worth / sockets /
           (1 + remote_dies * (1 / parameters[PARAMETER_DIE_SHARE] - 1));
}

// llama.cpp has AMX kernels for dense matrices alone, and its fork has none.
static bool uses_amx(const struct scene *scene, const struct product_demand *product) {
    enum engine_kind engine = scene->query.engine;
    return scene->hardware->design->amx_int8_per_cycle && engine != ENGINE_IK_LLAMA_CPP &&
           !(engine == ENGINE_LLAMA_CPP && product->is_routed);
}

// Tiles, repacking and the width of levels change the arithmetic's speed, and leave one token as slow as it
// was.
static double layout_gain(const struct scene *scene, const struct product_demand *product,
                          const double *parameters) {
    if (uses_amx(scene, product)) return parameters[PARAMETER_AMX_GAIN];
    if (product->form.has_byte_levels && scene->query.engine == ENGINE_MOEBENCH)
        return parameters[PARAMETER_BYTE_SHARE];
    return product->form.is_q4_0 ? parameters[PARAMETER_Q4_0_GAIN] : 1;
}

static struct kernel_cost product_cost(const struct scene *scene, int index, const double *parameters) {
    const struct product_demand *product = &scene->demand->products[index];
    const struct core_design *design = scene->hardware->design;
    const double *gops = scene->ceilings.gops;
    double share = parameters[PARAMETER_PRODUCT_SHARE];
    double rate =
        1e9 * gops[ARITHMETIC_FP32] * sqrt(share); // floats need no unpacking, so engines differ less
    if (product->work.operations[ARITHMETIC_INT8])
        rate = 1e9 * gops[ARITHMETIC_INT8] / design->per_cycle[ARITHMETIC_INT8] * REFERENCE_INT8 * share *
               pow(design->kernel_int8 / REFERENCE_INT8, parameters[PARAMETER_WIDTH_POWER]);
    if (design->family == FAMILY_ARM && product->form.is_k_quant) rate *= parameters[PARAMETER_ARM_K_SHARE];
    double gain = layout_gain(scene, product, parameters);
    double unpacking = parameters[PARAMETER_UNPACK_TOKENS];
    if (product->form.has_split_codes && scene->query.engine == ENGINE_MOEBENCH)
        unpacking *= parameters[PARAMETER_SPLIT_COST];
    return (struct kernel_cost){rate * gain, (1 + unpacking) * gain - 1};
}

static struct kernel_cost attention_cost(const struct scene *scene, const double *parameters) {
    const double *gops = scene->ceilings.gops;
    bool uses_bf16 =
        scene->query.engine == ENGINE_MOEBENCH && scene->hardware->design->family == FAMILY_AVX512;
    double peak = fmax(gops[ARITHMETIC_FP32], uses_bf16 ? gops[ARITHMETIC_BF16] : 0);
    if (scene_profile(scene) == PROFILE_MOEBENCH_AVX2 && scene->demand->attention_rows > AVX2_HALF_BAND)
        peak = fmax(peak, gops[ARITHMETIC_INT8] / 2); // in int16
    return (struct kernel_cost){1e9 * peak * parameters[PARAMETER_ATTENTION_SHARE],
                                parameters[PARAMETER_ATTENTION_ROWS]};
}

// `slowdown` falls on the work for the second and later tokens.
static double kernel_seconds(struct kernel_cost cost, double operations, double tokens, double slowdown) {
    return operations / cost.rate * (1 + (slowdown - 1) * (1 - 1 / tokens) + cost.fetch_tokens / tokens);
}

static double sharing_tokens(const struct product_demand *product) {
    return roofline_operations(&product->work) / (2 * product->weights);
}

// Many threads share the activations of a batch, and a faster kernel waits for them the more.
static double product_seconds(const struct scene *scene, int index, double contention,
                              const double *parameters) {
    const struct product_demand *product = &scene->demand->products[index];
    if (scene->query.engine == ENGINE_LLAMA_CPP && uses_amx(scene, product))
        contention *= parameters[PARAMETER_AMX_GAIN];
    return kernel_seconds(product_cost(scene, index, parameters), roofline_operations(&product->work),
                          sharing_tokens(product),
                          (1 + contention) / (product->is_routed ? parameters[PARAMETER_EXPERT_SHARE] : 1));
}

static void charge(struct time_split *split, enum resource resource, double seconds) {
    split->seconds += seconds;
    split->by_resource[resource] += seconds;
}

// Reading and computing overlap, but least where they take equally long. Each is charged by how much the
// time would shrink if it were a little faster.
static void charge_overlapped(struct time_split *split, double memory, double compute, double sharpness) {
    double reading = pow(memory, sharpness), computing = pow(compute, sharpness), both = reading + computing;
    charge(split, RESOURCE_MEMORY, pow(both, 1 / sharpness) * reading / both);
    charge(split, RESOURCE_COMPUTE, pow(both, 1 / sharpness) * computing / both);
}

struct time_split scene_time(const struct scene *scene, const double parameters[PARAMETER_COUNT]) {
    const struct demand *demand = scene->demand;
    double overlap = parameters[PARAMETER_OVERLAP];
    double contention =
        (MIN(scene->hardware->cores, scene->query.threads) - 1) / parameters[PARAMETER_HALVING_THREADS];
    struct time_split split = {0};
    for (int index = 0; index < demand->product_count; index++)
        charge_overlapped(&split,
                          demand->products[index].work.bytes /
                              read_rate(scene, sharing_tokens(&demand->products[index]), parameters),
                          product_seconds(scene, index, contention, parameters), overlap);
    charge_overlapped(&split, demand->attention.bytes / read_rate(scene, 1, parameters),
                      (1 + contention) * kernel_seconds(attention_cost(scene, parameters),
                                                        roofline_operations(&demand->attention),
                                                        demand->attention_rows, 1),
                      overlap);
    charge(&split, RESOURCE_COMPUTE,
           (1 + contention) * demand->activations * parameters[PARAMETER_ACTIVATION_COST] /
               (1e9 * scene->ceilings.gops[ARITHMETIC_FP32]));
    double steps = demand->passes * demand->layers * parameters[PARAMETER_LAYER_STEPS] +
                   demand->work.routed_layers * parameters[PARAMETER_ROUTING_STEPS];
    if (scene->query.threads > 1)
        charge(&split, RESOURCE_COORDINATION, steps * (RESTART_SECONDS + scene->barrier_seconds));
    return split;
}
