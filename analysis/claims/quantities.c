// The quantities that a statement may be about, each worked out from the catalogues.
#include "analysis/claims/internal.h"

enum { OF_A_RUN = NEEDS_CPU | NEEDS_MODEL | IS_MODELLED };

// clang-format off
#define QUANTITIES(ONE) \
    ONE(PARAMETERS,          "parameters",          IN_NUMBERS,    HARD_NEVER, NEEDS_MODEL) \
    ONE(ACTIVE_PARAMETERS,   "active_parameters",   IN_NUMBERS,    HARD_NEVER, NEEDS_MODEL) \
    ONE(WEIGHT_BYTES,        "weight_bytes",        IN_BYTES,      HARD_NEVER, NEEDS_MODEL) \
    ONE(SAVING_OVER_F16,     "saving_over_f16",     IN_NUMBERS,    HARD_NEVER, NEEDS_MODEL) \
    ONE(KV_BYTES,            "kv_bytes",            IN_BYTES,      HARD_BELOW, NEEDS_MODEL) \
    ONE(RESIDENT_BYTES,      "resident_bytes",      IN_BYTES,      HARD_NEVER, NEEDS_MODEL) \
    ONE(FREE_BYTES,          "free_bytes",          IN_BYTES,      HARD_NEVER, NEEDS_MODEL) \
    ONE(BYTES_PER_TOKEN,     "bytes_per_token",     IN_BYTES,      HARD_NEVER, NEEDS_MODEL) \
    ONE(ACTIVE_EXPERT_BYTES, "active_expert_bytes", IN_BYTES,      HARD_BELOW, NEEDS_MODEL) \
    ONE(ROUTER_BYTES,        "router_bytes",        IN_BYTES,      HARD_BELOW, NEEDS_MODEL) \
    ONE(PROJECTION_BYTES,    "projection_bytes",    IN_BYTES,      HARD_BELOW, NEEDS_MODEL) \
    ONE(CORES,               "cores",               IN_NUMBERS,    HARD_ABOVE, NEEDS_CPU) \
    ONE(L3_PER_CORE,         "l3_per_core",         IN_BYTES,      HARD_ABOVE, NEEDS_CPU) \
    ONE(PEAK_BANDWIDTH,      "peak_bandwidth",      IN_BANDWIDTH,  HARD_ABOVE, NEEDS_CPU) \
    ONE(MEMORY_CAPACITY,     "memory_capacity",     IN_BYTES,      HARD_NEVER, NEEDS_CPU) \
    ONE(BF16_PEAK,           "bf16_peak",           IN_OPERATIONS, HARD_ABOVE, NEEDS_CPU) \
    ONE(BANDWIDTH_SHARE,     "bandwidth_share",     IN_NUMBERS,    HARD_NEVER, OF_A_RUN) \
    ONE(PREFILL_SPEED,       "prefill_speed",       IN_SPEED,      HARD_NEVER, OF_A_RUN | OF_PREFILL) \
    ONE(DECODE_SPEED,        "decode_speed",        IN_SPEED,      HARD_NEVER, OF_A_RUN) \
    ONE(PREFILL_PER_DOLLAR,  "prefill_per_dollar",  IN_SPEED,      HARD_NEVER, OF_A_RUN | OF_PREFILL | PER_DOLLAR) \
    ONE(DECODE_PER_DOLLAR,   "decode_per_dollar",   IN_SPEED,      HARD_NEVER, OF_A_RUN | PER_DOLLAR)
#define NAME(quantity, name, ...) [STATED_##quantity] = (name),
#define TRAITS(quantity, name, ...) [STATED_##quantity] = {__VA_ARGS__},
// clang-format on

const char *const stated_quantity_names[STATED_COUNT] = {QUANTITIES(NAME)};
const struct quantity_traits quantity_traits[STATED_COUNT] = {QUANTITIES(TRAITS)};

static void between(struct worked_quantity *worked, double low, double high) {
    worked->value = low == high ? low : sqrt(low * high);
    worked->low = low;
    worked->high = high;
}

static void exactly(struct worked_quantity *worked, double value) { between(worked, value, value); }

static void take_model_terms(struct worked_quantity *worked) {
    const struct model *model = worked->of.sized->model;
    struct point point = worked->of.query.point;
    double caches = worked->of.kv_scale * point.parallel;
    worked->stats = model_stats(model);
    worked->layers = model->hparams.layers;
    worked->experts = model->hparams.experts;
    worked->experts_used = model->hparams.experts_used;
    worked->bits = 8 * worked->of.sized->weight_bytes / (double)worked->stats.parameters;
    worked->kv_bytes = caches * (double)model_kv_bytes(model, point.kv, point.depth);
    worked->value_bytes = caches * (double)model_separate_value_bytes(model, point.kv, point.depth);
    worked->speed.work = least_work_of(&worked->of);
}

static double operator_bytes(const struct sized_model *sized, enum operator_kind kind) {
    return sized->other_scale *
           model_work(sized->model, (struct pass_size){1, 1, 0, KV_F16}).operators[kind].bytes;
}

static void work_out_of_model(const struct claim *claim, struct worked_quantity *worked) {
    const struct sized_model *sized = worked->of.sized;
    double weights = sized->weight_bytes, kv = worked->kv_bytes, most_kv = kv + worked->value_bytes;
    double spare = 0x1p30 * claim->memory_gib - weights;
    switch (claim->quantity) {
    case STATED_PARAMETERS: exactly(worked, (double)worked->stats.parameters); break;
    case STATED_ACTIVE_PARAMETERS: exactly(worked, (double)worked->stats.active_parameters); break;
    case STATED_WEIGHT_BYTES: exactly(worked, weights); break;
    case STATED_SAVING_OVER_F16: exactly(worked, 1 - worked->bits / 16); break;
    case STATED_KV_BYTES: between(worked, kv, most_kv); break;
    case STATED_RESIDENT_BYTES: between(worked, weights + kv, weights + most_kv); break;
    case STATED_FREE_BYTES: between(worked, fmax(0, spare - most_kv), fmax(0, spare - kv)); break;
    case STATED_BYTES_PER_TOKEN:
        exactly(worked, worked->speed.work.weight_bytes + worked->speed.work.context_bytes);
        break;
    case STATED_ROUTER_BYTES: exactly(worked, operator_bytes(sized, OPERATOR_ROUTER)); break;
    case STATED_PROJECTION_BYTES: exactly(worked, operator_bytes(sized, OPERATOR_PROJECTIONS)); break;
    default: // STATED_ACTIVE_EXPERT_BYTES
        worked->of.experts_alone = true;
        worked->layers = routed_layers(&sized->model->hparams);
        exactly(worked, least_work_of(&worked->of).weight_bytes);
    }
}

static void work_out_of_cpu(enum stated_quantity quantity, struct worked_quantity *worked) {
    const struct hardware *hardware = &worked->of.hardware;
    const struct cpu_spec *cpu = hardware->cpu;
    switch (quantity) {
    case STATED_CORES: exactly(worked, hardware->cores); break;
    case STATED_L3_PER_CORE: exactly(worked, 0x1p20 * cpu->l3_mib / cpu->cores); break;
    case STATED_PEAK_BANDWIDTH: exactly(worked, 1e9 * hardware->peak_gbs); break;
    case STATED_MEMORY_CAPACITY:
        exactly(worked, 1e9 * MODULE_GB * hardware->sockets * hardware->channels);
        break;
    default: // STATED_BF16_PEAK. AMX multiplies bf16 at half its int8 rate.
        worked->per_cycle = fmax(fmax(hardware->design->amx_int8_per_cycle, cpu->amx_int8_per_cycle) / 2,
                                 hardware->design->per_cycle[ARITHMETIC_BF16]);
        worked->base_ghz = fmin(cpu->base_ghz, hardware->ghz);
        worked->boost_ghz = fmax(cpu->max_ghz, hardware->ghz);
        double per_ghz = 1e9 * MIN(worked->of.query.point.threads, hardware->cores) * worked->per_cycle;
        between(worked, per_ghz * worked->base_ghz, per_ghz * worked->boost_ghz);
    }
}

static void work_out_of_run(const struct claim *claim, struct worked_quantity *worked) {
    if (claim->quantity == STATED_BANDWIDTH_SHARE) {
        // Reads that the caches serve are counted too, so this is the most that the memory can have given.
        double bytes = worked->speed.work.weight_bytes + worked->speed.work.context_bytes;
        worked->read_gbs = hardware_ceilings(&worked->of.hardware, worked->of.query.point.threads).read_gbs;
        exactly(worked, claim->run.tok_s[PHASE_DECODE] * bytes / 1e9 / worked->read_gbs);
        return;
    }
    worked->speed = speed_limits_of(&worked->of);
    struct estimate tok_s = worked->speed.expected.tok_s;
    between(worked, tok_s.low, tok_s.high);
    worked->value = tok_s.median;
}

bool quantity_work_out(const struct claim *claim, struct claim_lookup *lookup, struct worked_quantity *worked,
                       struct error *error) {
    unsigned needs = quantity_traits[claim->quantity].needs;
    *worked = (struct worked_quantity){.of = {.tokens_per_pass = 1, .kv_scale = claim_kv_scale(claim)}};
    struct interpretation *taken = &worked->of;
    if (needs & NEEDS_CPU && !claim_hardware(claim, lookup, false, &taken->hardware, error)) return false;
    if (needs & NEEDS_MODEL) taken->sized = claim_model(claim, lookup, NULL, error);
    if (needs & NEEDS_MODEL && !taken->sized) return false;
    if (taken->sized && taken->sized->model->rough.reason)
        return FAIL(error, STATUS_BAD_INPUT, "the model is known only roughly, at %.3g GB: %s",
                    taken->sized->weight_bytes / 1e9, taken->sized->model->rough.reason);
    if (claim->quantity == STATED_FREE_BYTES && isnan(claim->memory_gib))
        return FAIL(error, STATUS_BAD_INPUT, "memory_gib is not stated");
    if (claim->quantity == STATED_BANDWIDTH_SHARE && isnan(claim->run.tok_s[PHASE_DECODE]))
        return FAIL(error, STATUS_BAD_INPUT, "the decode speed is not stated");
    enum phase phase = needs & OF_PREFILL ? PHASE_PREFILL : PHASE_DECODE;
    claim_query(claim, phase, &taken->hardware, &taken->query);
    taken->any_threads = !claim_states_threads(claim, phase);
    if (taken->sized) take_model_terms(worked);
    if (needs & IS_MODELLED)
        work_out_of_run(claim, worked);
    else if (taken->sized)
        work_out_of_model(claim, worked);
    else
        work_out_of_cpu(claim->quantity, worked);
    return isfinite(worked->value) || FAIL(error, STATUS_BAD_INPUT, "the catalogue lacks a figure for it");
}
