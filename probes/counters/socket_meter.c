// Meters of whole sockets: the kernel's uncore PMUs, and powercap.
#include <hwloc.h>
#include <linux/perf_event.h>
#include <stdlib.h>
#include <unistd.h>

#include "probes/counters/internal.h"

// ---- PMUs

// `format` is such as "config:0-7,32-35": the value's bits fill those ranges from the lowest.
static bool deposit(char *format, uint64_t value, struct socket_encoding *encoding) {
    static const char *const configs[] = {"config", "config1", "config2"};
    int config = name_index(strsep(&format, ":"), configs, COUNT_OF(configs));
    if (config < 0) return false;
    for (char *range; (range = strsep(&format, ","));) {
        unsigned long first = strtoul(range, &range, 10),
                      last = *range ? strtoul(range + 1, NULL, 10) : first;
        for (unsigned long bit = first; bit <= last && bit < 64; bit++, value >>= 1)
            encoding->configs[config] |= (value & 1) << bit;
    }
    return value == 0;
}

bool socket_event_encode(const char *folder, const char *terms, struct socket_encoding *encoding) {
    double type = system_number("%s/type", folder);
    if (isnan(type)) return false;
    *encoding = (struct socket_encoding){.type = (uint32_t)type};
    struct system_text list = system_read("%s/events/%s", folder, terms);
    if (!list.found) snprintf(list.text, sizeof list.text, "%s", terms);
    for (char *rest = list.text, *term; (term = strsep(&rest, ","));) {
        struct system_text format = system_read("%s/format/%s", folder, strsep(&term, "="));
        if (!deposit(format.text, term ? strtoull(term, NULL, 0) : 1, encoding)) return false;
    }
    return true;
}

struct socket_counter {
    struct perf_event_attr attributes;
    int cpu, descriptor;
    double scale;
};

struct socket_meter {
    struct meter meter;
    enum quantity quantity;
    LIST(struct socket_counter) counters;
};

static void add_pmu(struct socket_meter *meter, const char *folder, const struct socket_event *event) {
    struct socket_encoding code;
    if (!socket_event_encode(folder, event->terms, &code)) return;
    struct socket_counter counter = {.attributes = {.type = code.type,
                                                    .config = code.configs[0],
                                                    .config1 = code.configs[1],
                                                    .config2 = code.configs[2]},
                                     .scale = event->scale};
    struct system_text mask = system_read("%s/cpumask", folder);
    hwloc_bitmap_t cpus = hwloc_bitmap_alloc();
    if (hwloc_bitmap_list_sscanf(cpus, mask.text) == 0 && hwloc_bitmap_weight(cpus) > 0)
        for (counter.cpu = -1; (counter.cpu = hwloc_bitmap_next(cpus, counter.cpu)) >= 0;)
            LIST_ADD(meter->counters, counter);
    hwloc_bitmap_free(cpus);
}

static void close_all(struct socket_meter *meter) {
    FOR_EACH (counter, meter->counters) {
        if (counter->descriptor >= 0) close(counter->descriptor);
        counter->descriptor = -1;
    }
}

// All are opened first, which is slow, so that they start together.
static bool start_pmus(struct meter *base, struct team *team, struct obstacle *obstacle) {
    (void)team;
    struct socket_meter *meter = (struct socket_meter *)base;
    bool is_started = true;
    FOR_EACH (counter, meter->counters) {
        counter->descriptor = is_started ? perf_open(counter->attributes, counter->cpu, -1, obstacle) : -1;
        is_started = counter->descriptor >= 0;
    }
    FOR_EACH (counter, meter->counters) is_started = is_started && perf_start(counter->descriptor, obstacle);
    if (!is_started) close_all(meter);
    return is_started;
}

static bool stop_pmus(struct meter *base, struct team *team, double *counts, struct obstacle *obstacle) {
    (void)team;
    struct socket_meter *meter = (struct socket_meter *)base;
    bool is_counted = true;
    FOR_EACH (counter, meter->counters) {
        double count = 0;
        is_counted = is_counted && perf_read(counter->descriptor, &count, obstacle);
        counts[meter->quantity] += count * counter->scale;
    }
    close_all(meter);
    return is_counted;
}

struct meter *socket_meter_create(const char *root, const struct socket_event *events, enum quantity quantity,
                                  struct obstacle *obstacle) {
    struct socket_meter meter = {{start_pmus, stop_pmus, 1U << quantity, ""}, .quantity = quantity};
    for (const struct socket_event *event = events; event < events + MAX_SOCKET_EVENTS && event->pmus;
         event++) {
        glob_t pmus = system_glob("%s/sys/bus/event_source/devices/%s", root, event->pmus);
        for (size_t index = 0; index < pmus.gl_pathc; index++) add_pmu(&meter, pmus.gl_pathv[index], event);
        if (pmus.gl_pathc) meter.meter.method = kept_text("perf, %s, whole sockets", event->pmus);
        globfree(&pmus);
    }
    bool works = meter.counters.count ? start_pmus(&meter.meter, NULL, obstacle)
                                      : OBSTRUCT(obstacle, "use bare metal and a recent kernel",
                                                 "the kernel shows no PMU for it");
    close_all(&meter);
    return works ? &KEEP(meter)->meter : NULL;
}

// ---- powercap

static const double MOST_PACKAGE_WATTS = 600;

struct package_zone {
    const char *folder;
    double start_microjoules;
};

struct powercap_meter {
    struct meter meter;
    double start_seconds;
    LIST(struct package_zone) zones;
};

static bool read_energy(const char *folder, double *microjoules, struct obstacle *obstacle) {
    *microjoules = system_number("%s/energy_uj", folder);
    return !isnan(*microjoules) ||
           OBSTRUCT(obstacle, "run `sudo chmod a+r /sys/class/powercap/intel-rapl:*/energy_uj`",
                    "only root may read powercap");
}

static bool start_powercap(struct meter *base, struct team *team, struct obstacle *obstacle) {
    (void)team;
    struct powercap_meter *meter = (struct powercap_meter *)base;
    meter->start_seconds = clock_seconds();
    FOR_EACH (zone, meter->zones)
        if (!read_energy(zone->folder, &zone->start_microjoules, obstacle)) return false;
    return true;
}

static bool stop_powercap(struct meter *base, struct team *team, double *counts, struct obstacle *obstacle) {
    (void)team;
    struct powercap_meter *meter = (struct powercap_meter *)base;
    FOR_EACH (zone, meter->zones) {
        double end, range = system_number("%s/max_energy_range_uj", zone->folder);
        if (!read_energy(zone->folder, &end, obstacle)) return false;
        if (!((clock_seconds() - meter->start_seconds) * MOST_PACKAGE_WATTS * 1e6 < range))
            return OBSTRUCT(obstacle, "time fewer tokens", "powercap may have wrapped twice in one sample");
        double used = end - zone->start_microjoules;
        counts[QUANTITY_JOULES] += (used < 0 ? used + range : used) / 1e6;
    }
    return true;
}

// AMD's zones are named intel-rapl too. Those for cores, DRAM and the platform overlap the packages'.
struct meter *powercap_meter_create(const char *root, struct obstacle *obstacle) {
    struct powercap_meter meter = {
        .meter = {start_powercap, stop_powercap, FEEDS(JOULES), "powercap, whole sockets"}};
    glob_t zones = system_glob("%s/sys/class/powercap/intel-rapl:*", root);
    for (size_t index = 0; index < zones.gl_pathc; index++) {
        struct system_text name = system_read("%s/name", zones.gl_pathv[index]);
        if (!strncmp(name.text, "package-", strlen("package-")))
            LIST_ADD(meter.zones, {.folder = kept_text("%s", zones.gl_pathv[index])});
    }
    globfree(&zones);
    bool works = meter.zones.count ? start_powercap(&meter.meter, NULL, obstacle)
                                   : OBSTRUCT(obstacle, "use a bare-metal x86 machine",
                                              "the kernel shows no energy counter");
    return works ? &KEEP(meter)->meter : NULL;
}
