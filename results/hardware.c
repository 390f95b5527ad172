#include "results/hardware.h"

#include <math.h>
#include <string.h>

#include "results/acceptance.h"
#include "results/statistics.h"

static const double MIB = 1 << 20;

// A hard ceiling must hold even where a design's own figure is too low.
static const double LEAST_BOUND_PER_CYCLE = 128;

static double number_or(const json_t *object, const char *path, double otherwise) {
    double value = field_number(object, path);
    return value > 0 ? value : otherwise;
}

// Where the vendor gives no clock for all cores, it is taken to lie halfway between the other two.
static double loaded_ghz(const json_t *cpu) {
    double base = number_or(cpu, "base_ghz", number_or(cpu, "max_ghz", NAN));
    return number_or(cpu, "all_core_ghz", (base + number_or(cpu, "max_ghz", base)) / 2);
}

double cpu_most_mts(const json_t *cpu) {
    return fmax(field_number(cpu, "max_mts"), field_number(cpu, "mts"));
}

static bool check_fit_out(const json_t *cpu, struct fit_out fit_out, struct error *error) {
    const char *name = field_text(cpu, "name");
    if (fit_out.channels > field_number(cpu, "channels"))
        return FAIL(error, STATUS_BAD_INPUT, "%d channels in one socket, but the %s has %.0f",
                    fit_out.channels, name, field_number(cpu, "channels"));
    if (fit_out.sockets > field_number(cpu, "most_sockets"))
        return FAIL(error, STATUS_BAD_INPUT, "%d sockets, but a machine takes at most %.0f of the %s",
                    fit_out.sockets, field_number(cpu, "most_sockets"), name);
    if (fit_out.cores > fit_out.sockets * field_number(cpu, "cores"))
        return FAIL(error, STATUS_BAD_INPUT, "%d cores, but %d of the %s have %.0f", fit_out.cores,
                    fit_out.sockets, name, fit_out.sockets * field_number(cpu, "cores"));
    return !isnan(loaded_ghz(cpu)) ||
           FAIL(error, STATUS_BAD_INPUT, "the catalogue gives no clock for the %s", name);
}

static void name_fit_out(struct hardware *hardware, struct fit_out fit_out) {
    const char *title = field_text(hardware->cpu, "title");
    char sockets[16] = "", cores[32] = "", memory[48] = "";
    if (hardware->sockets > 1) snprintf(sockets, sizeof sockets, "%d x ", hardware->sockets);
    if (fit_out.cores) snprintf(cores, sizeof cores, ", %d cores", hardware->cores);
    if (hardware->channels && hardware->mts)
        snprintf(memory, sizeof memory, ", %d x %d MT/s", hardware->channels, hardware->mts);
    snprintf(hardware->name, sizeof hardware->name, "%s%.60s%s%s", sockets,
             *title ? title : field_text(hardware->cpu, "name"), cores, memory);
}

bool hardware_from_cpu(const json_t *cpu, struct fit_out fit_out, struct hardware *hardware,
                       struct error *error) {
    fit_out.sockets = MAX(1, fit_out.sockets);
    if (!check_fit_out(cpu, fit_out, error)) return false;
    const struct core_design *design = core_design_find(field_text(cpu, "microarchitecture"));
    double all_cores = fit_out.sockets * field_number(cpu, "cores"),
           cores = fit_out.cores ? fit_out.cores : all_cores;
    double peak_gbs =
        order_peak_gbs((struct order){cpu, true, fit_out.sockets, fit_out.channels, fit_out.mts});
    double widest = fmax(
        number_or(cpu, "int8_per_cycle", fmax(design->per_cycle[ARITHMETIC_INT8], LEAST_BOUND_PER_CYCLE)),
        number_or(cpu, "amx_int8_per_cycle", design->amx_int8_per_cycle));
    int domains = (int)ceil(fit_out.sockets * number_or(cpu, "l3_domains", 1) * cores / all_cores);
    *hardware = (struct hardware){
        .vendor = design->vendor,
        .sockets = fit_out.sockets,
        .cores = (int)cores,
        .most_threads =
            (int)(cores * number_or(cpu, "threads", field_number(cpu, "cores")) / field_number(cpu, "cores")),
        .l3_domains = domains,
        .memory_dies = (int)ceil(number_or(cpu, "memory_dies", 1) * cores / all_cores),
        .channels = fit_out.channels ? fit_out.channels : (int)number_or(cpu, "channels", 0),
        .mts = fit_out.mts ? fit_out.mts : (int)number_or(cpu, "mts", 0),
        .cache_bytes = MIB * (cores * number_or(cpu, "l2_mib", 0) +
                              domains * number_or(cpu, "l3_mib", 0) / number_or(cpu, "l3_domains", 1)),
        .peak_gbs = peak_gbs,
        .boost_int8_gops = cores * widest * number_or(cpu, "max_ghz", loaded_ghz(cpu)),
        .design = design,
        .cpu = cpu,
        .ghz = loaded_ghz(cpu),
        .dram_gbs = fit_out.read_gbs > 0 ? fit_out.read_gbs : peak_gbs * design->dram_share,
        .is_dram_measured = fit_out.read_gbs > 0,
    };
    name_fit_out(hardware, fit_out);
    return hardware->dram_gbs > 0 ||
           FAIL(error, STATUS_BAD_INPUT,
                "the catalogue does not give the memory of the %s; state its channels and MT/s",
                field_text(cpu, "name"));
}

static bool is_count(double value) { return value >= 1 && value <= UINT16_MAX; }

static bool has_ceilings(const json_t *probe) {
    size_t index;
    const json_t *entry;
    double threads = 0;
    json_array_foreach (field_at(probe, "ceilings"), index, entry) {
        if (!(field_number(entry, "threads") > threads && field_number(entry, "read_gbs") > 0 &&
              field_number(entry, "int8_gops") > 0 && field_number(entry, "fp32_gops") > 0))
            return false;
        threads = field_number(entry, "threads");
    }
    return is_count(threads);
}

static int machine_count(const json_t *probe, const char *key) {
    double count = field_number(field_at(probe, "machine"), key);
    return is_count(count) ? (int)count : 1;
}

bool hardware_from_probe(const json_t *probe, struct hardware *hardware, struct error *error) {
    if (!field_equals(probe, "kind", "probe") || !has_ceilings(probe))
        return FAIL(error, STATUS_BAD_INPUT, "not a record of `moebench probe`");
    const json_t *ceilings = field_at(probe, "ceilings");
    const struct core_design *design = core_design_find(field_text(probe, "machine.microarchitecture"));
    // Nothing is known about more cores than were probed.
    int cores = (int)field_number(json_array_get(ceilings, json_array_size(ceilings) - 1), "threads");
    *hardware = (struct hardware){
        .vendor = design->vendor,
        .sockets = machine_count(probe, "sockets"),
        .cores = cores,
        .most_threads = cores * MAX(1, machine_count(probe, "cpus") / machine_count(probe, "cores")),
        .l3_domains = machine_count(probe, "l3_domains"),
        .memory_dies = design->vendor == VENDOR_INTEL
                           ? MAX(1, machine_count(probe, "nodes") / machine_count(probe, "sockets"))
                           : 1,
        .cache_bytes =
            number_or(probe, "ladder.effective_cache_bytes", number_or(probe, "machine.l3_bytes", 0)),
        .peak_gbs = number_or(probe, "theoretical.gbs", NAN),
        .boost_int8_gops = NAN,
        .design = design,
        .probe = probe,
        .ghz = NAN,
        .dram_gbs = field_number(probe, "best_read_gbs"),
        .is_dram_measured = true,
    };
    snprintf(hardware->name, sizeof hardware->name, "%.100s, %d core%s as probed",
             field_text(probe, "machine.cpu"), cores, cores == 1 ? "" : "s");
    return true;
}

static double round_gbs(const json_t *entry, enum probe_round round) {
    struct samples rounds = {0};
    size_t index;
    const json_t *gbs;
    json_array_foreach (field_at(entry, "read_gbs_rounds"), index, gbs)
        if (json_number_value(gbs) > 0) samples_add(&rounds, json_number_value(gbs));
    double value = rounds.count ? samples_quantile(rounds, (double)round / ROUND_FASTEST)
                                : field_number(entry, "read_gbs");
    samples_free(&rounds);
    return value;
}

// A run meets the memory of a shared host as it usually is, not at its best.
static double usual(const json_t *entry, const char *key) {
    return strcmp(key, "read_gbs") == 0 ? round_gbs(entry, ROUND_MIDDLE) : number_or(entry, key, 0);
}

// Linear between the thread counts that were probed, and from nothing at no threads.
static double probed(const struct hardware *hardware, const char *key, int cores) {
    double threads_before = 0, value_before = 0;
    size_t index;
    const json_t *entry;
    json_array_foreach (field_at(hardware->probe, "ceilings"), index, entry) {
        double threads = field_number(entry, "threads"), value = usual(entry, key);
        if (threads >= cores)
            return value_before +
                   (value - value_before) * (cores - threads_before) / (threads - threads_before);
        threads_before = threads;
        value_before = value;
    }
    return value_before;
}

// Queues fill before a limit is reached, so two limits that are close give less than either.
static const double SOFTNESS = 4;

static double soft_least(double one, double other) {
    return pow(pow(one, -SOFTNESS) + pow(other, -SOFTNESS), -1 / SOFTNESS);
}

static double modelled_read_gbs(const struct hardware *hardware, int cores) {
    double link_gbs = number_or(hardware->cpu, "domain_gbs", hardware->design->domain_gbs);
    double gbs = hardware->dram_gbs * MIN(cores, hardware->sockets) / hardware->sockets;
    if (link_gbs && !hardware->is_dram_measured) gbs = fmin(gbs, MIN(cores, hardware->l3_domains) * link_gbs);
    return soft_least(gbs, cores * hardware->design->core_gbs);
}

static int cores_used(const struct hardware *hardware, int threads) {
    return threads > 0 ? MIN(threads, hardware->cores) : hardware->cores;
}

struct ceilings hardware_ceilings(const struct hardware *hardware, int threads) {
    int cores = cores_used(hardware, threads);
    struct ceilings ceilings = {.read_gbs = hardware->probe ? probed(hardware, "read_gbs", cores)
                                                            : modelled_read_gbs(hardware, cores)};
    for (int kind = 0; kind < ARITHMETIC_COUNT; kind++)
        ceilings.gops[kind] = hardware->probe ? probed(hardware, gops_keys[kind], cores)
                                              : cores * hardware->ghz * hardware->design->per_cycle[kind];
    return ceilings;
}

double hardware_read_gbs(const struct hardware *hardware, int threads, double core_share) {
    double cores_gbs = cores_used(hardware, threads) * hardware_ceilings(hardware, 1).read_gbs;
    // The ceiling is the soft least of the cores' limit and the shared ones. This exchanges the first.
    return pow(pow(hardware_ceilings(hardware, threads).read_gbs, -SOFTNESS) - pow(cores_gbs, -SOFTNESS) +
                   pow(core_share * cores_gbs, -SOFTNESS),
               -1 / SOFTNESS);
}

double hardware_round_time(const struct hardware *hardware, int threads, enum probe_round round) {
    size_t index;
    const json_t *entry;
    json_array_foreach (field_at(hardware->probe, "ceilings"), index, entry)
        if (field_number(entry, "threads") >= cores_used(hardware, threads))
            return round_gbs(entry, ROUND_MIDDLE) / round_gbs(entry, round);
    return 1;
}

// Each thread's arrival moves a cache line, which takes longer between dies and sockets, and on Arm's mesh.
double hardware_barrier_seconds(const struct hardware *hardware, int threads) {
    static const double FIRST_NS = 100, X86_ARRIVAL_NS = 30, ARM_ARRIVAL_NS = 60;
    if (hardware->probe) return 1e-9 * probed(hardware, "barrier_ns", cores_used(hardware, threads));
    double arrival_ns = (hardware->vendor == VENDOR_ARM ? ARM_ARRIVAL_NS : X86_ARRIVAL_NS) *
                        (hardware->sockets * hardware->memory_dies > 1 ? 2 : 1);
    return threads > 1 ? 1e-9 * (FIRST_NS + arrival_ns * threads) : 0;
}

static json_t *known(double value) { return value > 0 ? json_real(value) : json_null(); }
static json_t *known_count(int value) { return value > 0 ? json_integer(value) : json_null(); }

json_t *hardware_describe(const struct hardware *hardware) {
    struct ceilings ceilings = hardware_ceilings(hardware, 0);
    // clang-format off
    return json_pack("{so ss* ss ss ss si si si so so so so so}",
        "cpu", json_text("%s", hardware->name),
        "catalogue_name", hardware->cpu ? field_text(hardware->cpu, "name") : NULL,
        "vendor", vendor_names[hardware->vendor],
        "microarchitecture", hardware->design->name,
        "source", hardware->probe ? "measured" : "modelled",
        "sockets", hardware->sockets,
        "cores", hardware->cores,
        "l3_domains", hardware->l3_domains,
        "channels", known_count(hardware->channels),
        "mts", known_count(hardware->mts),
        "peak_gbs", known(hardware->peak_gbs),
        "read_gbs", known(ceilings.read_gbs),
        "int8_gops", known(ceilings.gops[ARITHMETIC_INT8]));
    // clang-format on
}
