#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/memory.h"
#include "probes/meter.h"
#include "runtime/runtime.h"

enum { MAX_PACKAGES = 16 };

static const double MOST_PACKAGE_WATTS = 600;

struct powercap_meter {
    struct meter meter;
    double start_seconds;
    int count;
    struct {
        char *folder;
        double start_microjoules;
    } packages[MAX_PACKAGES];
};

static bool read_energy(const char *folder, double *microjoules, struct error *error) {
    *microjoules = system_number("%s/energy_uj", folder);
    return !isnan(*microjoules) || FAIL(error, STATUS_UNABLE,
                                        "only root may read powercap; run `sudo chmod a+r "
                                        "/sys/class/powercap/intel-rapl:*/energy_uj`");
}

static bool start(struct meter *base, struct team *team, struct error *error) {
    (void)team;
    struct powercap_meter *meter = (struct powercap_meter *)base;
    meter->start_seconds = clock_seconds();
    for (int index = 0; index < meter->count; index++)
        if (!read_energy(meter->packages[index].folder, &meter->packages[index].start_microjoules, error))
            return false;
    return true;
}

static bool stop(struct meter *base, struct team *team, double *counts, struct error *error) {
    (void)team;
    struct powercap_meter *meter = (struct powercap_meter *)base;
    for (int index = 0; index < meter->count; index++) {
        double end, range = system_number("%s/max_energy_range_uj", meter->packages[index].folder);
        if (!read_energy(meter->packages[index].folder, &end, error)) return false;
        if (!((clock_seconds() - meter->start_seconds) * MOST_PACKAGE_WATTS * 1e6 < range))
            return FAIL(error, STATUS_UNABLE,
                        "powercap may have wrapped twice in one sample; time fewer tokens");
        double used = end - meter->packages[index].start_microjoules;
        counts[QUANTITY_JOULES] += (used < 0 ? used + range : used) / 1e6;
    }
    return true;
}

static void release(struct meter *base) {
    struct powercap_meter *meter = (struct powercap_meter *)base;
    for (int index = 0; index < meter->count; index++) free(meter->packages[index].folder);
}

// AMD's zones are named intel-rapl too. Those for cores, DRAM and the platform overlap the packages'.
struct meter *powercap_meter_create(const char *root, struct error *error) {
    struct powercap_meter *meter = allocate(1, sizeof *meter);
    meter->meter = (struct meter){start, stop, release, FEEDS(JOULES), "powercap, whole sockets"};
    glob_t zones = system_glob("%s/sys/class/powercap/intel-rapl:*", root);
    for (size_t index = 0; index < zones.gl_pathc && meter->count < MAX_PACKAGES; index++) {
        struct system_text name = system_read("%s/name", zones.gl_pathv[index]);
        if (!strncmp(name.text, "package-", strlen("package-")))
            meter->packages[meter->count++].folder = format_text("%s", zones.gl_pathv[index]);
    }
    globfree(&zones);
    if (!meter->count)
        error_set(error, STATUS_UNABLE, "the kernel shows no energy counter; use a bare-metal x86 machine");
    else if (start(&meter->meter, NULL, error))
        return &meter->meter;
    release(&meter->meter);
    free(meter);
    return NULL;
}
