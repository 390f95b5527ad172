#include "harness/claims/quantities.h"

#include <math.h>
#include <string.h>

#include "engine/model/model.h"
#include "harness/claims/figures.h"

#define QUANTITY(name)                                                                                       \
    static bool name(const struct claim *claim __attribute__((unused)), const struct reading *reading,       \
                     struct figure *figure, struct error *error __attribute__((unused)))

static __attribute__((format(printf, 4, 5))) bool between(struct figure *figure, double low, double high,
                                                          const char *format, ...) {
    *figure = (struct figure){.value = sqrt(low * high), .low = low, .high = high};
    if (low == high) figure->value = low;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(figure->how, sizeof figure->how, format, arguments);
    va_end(arguments);
    return true;
}

#define EXACTLY(figure, value, ...) between(figure, value, value, __VA_ARGS__)

QUANTITY(parameters) {
    double count = (double)model_stats(reading->subject->model).parameters;
    return EXACTLY(figure, count, "The tensors of %s hold %s billion parameters.", reading->subject->name,
                   SHORT(count / 1e9));
}

QUANTITY(active_parameters) {
    const struct model *model = reading->subject->model;
    double count = (double)model_stats(model).active_parameters;
    return EXACTLY(figure, count, "With %d of its %d experts, %s uses %s billion parameters for a token.",
                   model->hparams.experts_used, model->hparams.experts, reading->subject->name,
                   SHORT(count / 1e9));
}

QUANTITY(weight_bytes) {
    const struct subject *subject = reading->subject;
    double count = (double)model_stats(subject->model).parameters;
    return EXACTLY(figure, subject->weight_bytes, "%s: %s billion parameters x %s bits = %s.", subject->name,
                   SHORT(count / 1e9), SHORT(8 * subject->weight_bytes / count),
                   BYTES(subject->weight_bytes));
}

QUANTITY(saving_over_f16) {
    const struct subject *subject = reading->subject;
    double bits = 8 * subject->weight_bytes / (double)model_stats(subject->model).parameters;
    return EXACTLY(figure, 1 - bits / 16, "%s takes %s bits for a parameter, against 16.", subject->name,
                   SHORT(bits));
}

// Under MLA some engines store the values a second time.
QUANTITY(kv_bytes) {
    const struct model *model = reading->subject->model;
    struct query query = reading->query;
    double scale = claim_kv_scale(claim) * query.sequences;
    double shared = scale * (double)model_kv_bytes(model, query.kv, query.depth),
           values = scale * (double)model_separate_value_bytes(model, query.kv, query.depth);
    return between(figure, shared, shared + values, "%d x %d positions x %s in %d layers as %s = %s%s%s%s.",
                   query.sequences, query.depth, BYTES(shared / query.sequences / query.depth),
                   model->hparams.layers, kv_type_names[query.kv], BYTES(shared), values ? ", and " : "",
                   values ? BYTES(values) : "", values ? " more if the values are stored again" : "");
}

QUANTITY(resident_bytes) {
    kv_bytes(claim, reading, figure, error);
    double weights = reading->subject->weight_bytes;
    return between(figure, weights + figure->low, weights + figure->high,
                   "%s of weights + up to %s of KV cache, once every expert has been read.", BYTES(weights),
                   BYTES(figure->high));
}

QUANTITY(free_bytes) {
    double memory = 0x1p30 * field_number(claim->row, "memory_gib");
    if (isnan(memory)) return FAIL(error, STATUS_BAD_INPUT, "memory_gib is not stated");
    resident_bytes(claim, reading, figure, error);
    return between(figure, fmax(0, memory - figure->high), fmax(0, memory - figure->low),
                   "%s of memory - %s of weights and KV cache.", BYTES(memory), BYTES(figure->high));
}

QUANTITY(bytes_per_token) {
    struct least_work work = reading_least_work(reading);
    return EXACTLY(figure, work.weight_bytes + work.context_bytes,
                   "A token of %s reads %s of weights and %s of KV cache.", reading->subject->name,
                   BYTES(work.weight_bytes), BYTES(work.context_bytes));
}

QUANTITY(active_expert_bytes) {
    struct reading routed = *reading;
    routed.experts_alone = true;
    const struct hparams *hparams = &reading->subject->model->hparams;
    int layers = routed_layers(hparams);
    double bytes = reading_least_work(&routed).weight_bytes;
    return EXACTLY(figure, bytes, "%d layers x %d experts x %s = %s.", layers, hparams->experts_used,
                   BYTES(bytes / layers / hparams->experts_used), BYTES(bytes));
}

static bool operator_bytes(const struct reading *reading, enum operator_kind kind, struct figure *figure) {
    const struct subject *subject = reading->subject;
    double bytes = subject->other_scale *
                   model_work(subject->model, (struct pass_size){1, 1, 0, KV_F16}).operators[kind].bytes;
    return EXACTLY(figure, bytes, "Each token of %s reads %s for its %s.", subject->name, BYTES(bytes),
                   operator_names[kind]);
}

QUANTITY(router_bytes) { return operator_bytes(reading, OPERATOR_ROUTER, figure); }
QUANTITY(projection_bytes) { return operator_bytes(reading, OPERATOR_PROJECTIONS, figure); }

QUANTITY(cores) {
    return EXACTLY(figure, reading->hardware.cores, "The catalogue gives %d cores for %s.",
                   reading->hardware.cores, reading->hardware.name);
}

QUANTITY(l3_per_core) {
    double mib = field_number(reading->hardware.cpu, "l3_mib"),
           count = field_number(reading->hardware.cpu, "cores");
    return EXACTLY(figure, 0x1p20 * mib / count, "%g MiB of L3 / %g cores.", mib, count);
}

QUANTITY(peak_bandwidth) {
    const struct hardware *hardware = &reading->hardware;
    return EXACTLY(figure, 1e9 * hardware->peak_gbs, "%s, x 8 bytes = %s GB/s.", hardware->name,
                   SHORT(hardware->peak_gbs));
}

QUANTITY(memory_capacity) {
    enum { MODULE_GB = 256 };
    int channels = reading->hardware.sockets * reading->hardware.channels;
    return EXACTLY(figure, 1e9 * MODULE_GB * channels, "%d channels x one module of %d GB.", channels,
                   MODULE_GB);
}

// AMX multiplies bf16 at half its int8 rate.
QUANTITY(bf16_peak) {
    const struct hardware *hardware = &reading->hardware;
    double amx =
        fmax(hardware->design->amx_int8_per_cycle, field_number(hardware->cpu, "amx_int8_per_cycle"));
    double per_cycle = fmax(amx / 2, hardware->design->per_cycle[ARITHMETIC_BF16]);
    double base = fmin(field_number(hardware->cpu, "base_ghz"), hardware->ghz),
           boost = fmax(field_number(hardware->cpu, "max_ghz"), hardware->ghz);
    int count = MIN(reading->query.threads, hardware->cores);
    return between(figure, 1e9 * count * per_cycle * base, 1e9 * count * per_cycle * boost,
                   "%d cores of the %s x %g bf16 operations a cycle x %g to %g GHz.", count,
                   field_text(hardware->cpu, "name"), per_cycle, base, boost);
}

// Reads that the caches serve are counted too, so this is the most that the memory can have given.
QUANTITY(bandwidth_share) {
    double speed = claim->run.tok_s[PHASE_DECODE];
    if (isnan(speed)) return FAIL(error, STATUS_BAD_INPUT, "the decode speed is not stated");
    bytes_per_token(claim, reading, figure, error);
    double bytes = figure->value,
           reachable = hardware_ceilings(&reading->hardware, reading->query.threads).read_gbs;
    return EXACTLY(
        figure, speed * bytes / 1e9 / reachable,
        "%g tok/s x %s = %s GB/s, of the %s that %d threads are modelled to read and %s in theory.", speed,
        BYTES(bytes), SHORT(speed * bytes / 1e9), SHORT(reachable), reading->query.threads,
        SHORT(reading->hardware.peak_gbs));
}

QUANTITY(speed) {
    struct speeds speeds = reading_speeds(reading);
    between(figure, speeds.expected.low, speeds.expected.high,
            "%s is expected to %s %s at %s tok/s (%s to %s) with %d threads of %s%s.",
            engine_kind_names[speeds.engine], phase_names[reading->query.phase], reading->subject->name,
            SHORT(speeds.expected.tok_s), SHORT(speeds.expected.low), SHORT(speeds.expected.high),
            reading->query.threads, reading->hardware.name, reading->query.sequences > 1 ? ", batched" : "");
    figure->value = speeds.expected.tok_s;
    return true;
}

enum { OF_A_RUN = NEEDS_CPU | NEEDS_MODEL | IS_MODELLED };

// clang-format off
static const struct quantity quantities[] = {
    {"parameters",          parameters,          DIMENSION_NUMBER,     HARD_NEVER, NEEDS_MODEL},
    {"active_parameters",   active_parameters,   DIMENSION_NUMBER,     HARD_NEVER, NEEDS_MODEL},
    {"weight_bytes",        weight_bytes,        DIMENSION_BYTES,      HARD_NEVER, NEEDS_MODEL},
    {"saving_over_f16",     saving_over_f16,     DIMENSION_NUMBER,     HARD_NEVER, NEEDS_MODEL},
    {"kv_bytes",            kv_bytes,            DIMENSION_BYTES,      HARD_BELOW, NEEDS_MODEL},
    {"resident_bytes",      resident_bytes,      DIMENSION_BYTES,      HARD_NEVER, NEEDS_MODEL},
    {"free_bytes",          free_bytes,          DIMENSION_BYTES,      HARD_NEVER, NEEDS_MODEL},
    {"bytes_per_token",     bytes_per_token,     DIMENSION_BYTES,      HARD_NEVER, NEEDS_MODEL},
    {"active_expert_bytes", active_expert_bytes, DIMENSION_BYTES,      HARD_BELOW, NEEDS_MODEL},
    {"router_bytes",        router_bytes,        DIMENSION_BYTES,      HARD_BELOW, NEEDS_MODEL},
    {"projection_bytes",    projection_bytes,    DIMENSION_BYTES,      HARD_BELOW, NEEDS_MODEL},
    {"cores",               cores,               DIMENSION_NUMBER,     HARD_ABOVE, NEEDS_CPU},
    {"l3_per_core",         l3_per_core,         DIMENSION_BYTES,      HARD_ABOVE, NEEDS_CPU},
    {"peak_bandwidth",      peak_bandwidth,      DIMENSION_BANDWIDTH,  HARD_ABOVE, NEEDS_CPU},
    {"memory_capacity",     memory_capacity,     DIMENSION_BYTES,      HARD_NEVER, NEEDS_CPU},
    {"bf16_peak",           bf16_peak,           DIMENSION_OPERATIONS, HARD_ABOVE, NEEDS_CPU},
    {"bandwidth_share",     bandwidth_share,     DIMENSION_NUMBER,     HARD_NEVER, OF_A_RUN},
    {"prefill_speed",       speed,               DIMENSION_SPEED,      HARD_NEVER, OF_A_RUN | OF_PREFILL},
    {"decode_speed",        speed,               DIMENSION_SPEED,      HARD_NEVER, OF_A_RUN},
    {"prefill_per_dollar",  speed,               DIMENSION_SPEED,      HARD_NEVER, OF_A_RUN | OF_PREFILL | PER_DOLLAR},
    {"decode_per_dollar",   speed,               DIMENSION_SPEED,      HARD_NEVER, OF_A_RUN | PER_DOLLAR},
};

static const struct unit units[] = {
    {"", DIMENSION_NUMBER, 1},          {"%", DIMENSION_NUMBER, 0.01},       {"x", DIMENSION_NUMBER, 1},
    {"million", DIMENSION_NUMBER, 1e6}, {"billion", DIMENSION_NUMBER, 1e9},  {"trillion", DIMENSION_NUMBER, 1e12},
    {"MB", DIMENSION_BYTES, 1e6},       {"GB", DIMENSION_BYTES, 1e9},        {"TB", DIMENSION_BYTES, 1e12},
    {"MiB", DIMENSION_BYTES, 0x1p20},   {"GiB", DIMENSION_BYTES, 0x1p30},    {"TiB", DIMENSION_BYTES, 0x1p40},
    {"GB/s", DIMENSION_BANDWIDTH, 1e9}, {"TB/s", DIMENSION_BANDWIDTH, 1e12}, {"TFLOPS", DIMENSION_OPERATIONS, 1e12},
    {"tok/s", DIMENSION_SPEED, 1},
};
// clang-format on

const struct quantity *quantity_find(const char *name, struct error *error) {
    char known[sizeof error->message] = "";
    for (const struct quantity *quantity = quantities; quantity < quantities + COUNT_OF(quantities);
         quantity++) {
        if (!strcasecmp(name, quantity->name)) return quantity;
        snprintf(known + strlen(known), sizeof known - strlen(known), " %s", quantity->name);
    }
    error_set(error, STATUS_BAD_INPUT, "unknown quantity '%.40s'; choose from:%s", name, known);
    return NULL;
}

const struct unit *unit_find(const char *name, enum dimension dimension, struct error *error) {
    char known[sizeof error->message] = "";
    for (const struct unit *unit = units; unit < units + COUNT_OF(units); unit++) {
        if (unit->dimension != dimension) continue;
        if (!strcasecmp(name, unit->name)) return unit;
        if (*unit->name) snprintf(known + strlen(known), sizeof known - strlen(known), " %s", unit->name);
    }
    error_set(error, STATUS_BAD_INPUT, "the unit is '%.20s'; choose from:%s", name, known);
    return NULL;
}
