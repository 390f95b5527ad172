// Whether a machine can be built.
#include "analysis/hardware/hardware.h"

enum { MODULES_PER_CHANNEL = 2, SLOWEST_DDR5 = 4000 };

static bool has_ddr5(const struct cpu_spec *cpu) { return cpu->mts >= SLOWEST_DDR5; }
static bool is_desktop(const struct cpu_spec *cpu) { return text_equals(cpu->class, "desktop"); }

static int largest_module_gib(const struct cpu_spec *cpu) {
    return !is_desktop(cpu) ? 256 : has_ddr5(cpu) ? 64 : 32;
}

double most_memory_gib(const struct cpu_spec *cpu, struct machine_config config) {
    config = config_completed(cpu, config);
    if (cpu->most_memory_gib > 0) return config.sockets * cpu->most_memory_gib;
    if (!config.channels) return INFINITY;
    return (double)config.sockets * config.channels * MODULES_PER_CHANNEL * largest_module_gib(cpu);
}

// Vendors write 1536 GiB as 1.5 TB.
static bool is_size(double stated_gib, double gib) {
    return fabs(stated_gib / gib - 1) < 0.005 || (gib >= 1024 && fabs(1.024 * stated_gib / gib - 1) < 0.005);
}

static bool equal_modules_make(const struct cpu_spec *cpu, int all_channels, double gib) {
    static const int sizes[] = {4, 8, 16, 24, 32, 48, 64, 96, 128, 256};
    int smallest = (has_ddr5(cpu) ? 8 : 4) * (is_desktop(cpu) ? 1 : 2);
    for (int index = 0; index < COUNT_OF(sizes); index++) {
        int size = sizes[index];
        if (size < smallest || size > largest_module_gib(cpu) || (size % 3 == 0 && !has_ddr5(cpu))) continue;
        for (int modules = 1; modules <= MODULES_PER_CHANNEL; modules++)
            if (is_size(gib, (double)all_channels * modules * size)) return true;
    }
    return false;
}

// A VM has any share of its host's memory, and memory that is soldered on has no modules.
static bool settle_modules(const struct cpu_spec *cpu, struct machine_config *config, bool states_channels,
                           struct text_list *corrections, struct error *error) {
    if (!(config->memory_gib > 0) || !config->channels || config->cores || cpu->most_memory_gib > 0 ||
        text_equals(cpu->class, "cloud"))
        return true;
    for (int channels = config->channels; channels >= (states_channels ? config->channels : 1); channels--) {
        if (!equal_modules_make(cpu, config->sockets * channels, config->memory_gib)) continue;
        if (channels < config->channels)
            text_list_add(
                corrections,
                "equal modules make %g GiB on %d of the %s's %d channels at most, so that many are used",
                config->memory_gib, channels, cpu->name, config->channels);
        config->channels = channels;
        return true;
    }
    return FAIL(error, STATUS_BAD_INPUT, "no equal modules make %g GiB on %s%d channels of the %s",
                config->memory_gib, states_channels ? "" : "up to ", config->sockets * config->channels,
                cpu->name);
}

bool config_settle(const struct cpu_spec *cpu, struct machine_config *config, struct text_list *corrections,
                   struct error *error) {
    static const double MTS_ROUNDING = 1.01; // 2666 is also written 2667
    bool states_channels = config->channels;
    *config = config_completed(cpu, *config);
    if (cpu->channels && config->channels > cpu->channels)
        return FAIL(error, STATUS_BAD_INPUT, "%d channels in one socket, but the %s has %d", config->channels,
                    cpu->name, cpu->channels);
    if (cpu->most_sockets && config->sockets > cpu->most_sockets)
        return FAIL(error, STATUS_BAD_INPUT, "%d sockets, but a machine takes at most %d of the %s%s",
                    config->sockets, cpu->most_sockets, cpu->name, cpu->is_one_socket_twin ? "p" : "");
    double all_cores = (double)config->sockets * cpu->cores;
    if (config->cores > all_cores)
        return FAIL(error, STATUS_BAD_INPUT, "%d cores, but %d of the %s have %.0f", config->cores,
                    config->sockets, cpu->name, all_cores);
    if (cpu_most_mts(cpu) && config->mts > MTS_ROUNDING * cpu_most_mts(cpu)) {
        config->mts = cpu_most_mts(cpu);
        text_list_add(corrections, "the %s runs its memory at %d MT/s at most, so that is used", cpu->name,
                      config->mts);
    }
    struct machine_config fastest = {config->sockets, config->channels, .mts = cpu_most_mts(cpu)};
    if (config->read_gbs > memory_peak_gbs(cpu, fastest))
        return FAIL(error, STATUS_BAD_INPUT,
                    "%g GB/s were read, but the memory of %d x %s has %.0f in theory", config->read_gbs,
                    config->sockets, cpu->name, memory_peak_gbs(cpu, fastest));
    double most_gib = most_memory_gib(cpu, *config), needed_gib = config->model_bytes / 0x1p30;
    if (config->memory_gib > most_gib || needed_gib > most_gib)
        return FAIL(error, STATUS_BAD_INPUT, "%s %.0f GiB of memory, but %d x %s can hold %.0f GiB at most",
                    needed_gib > most_gib ? "the model does not fit: it needs" : "it is to have",
                    needed_gib > most_gib ? needed_gib : config->memory_gib, config->sockets, cpu->name,
                    most_gib);
    return settle_modules(cpu, config, states_channels, corrections, error);
}

bool hardware_holds(const struct hardware *hardware, double model_bytes, struct error *error) {
    struct machine_config config = {hardware->sockets, hardware->channels, .model_bytes = model_bytes};
    return !hardware->cpu || config_settle(hardware->cpu, &config, &(struct text_list){0}, error);
}
