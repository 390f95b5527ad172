// What this machine is and how it is set up. Everything is only read. `root` is THIS_MACHINE, but in tests.
#pragma once

#include "common/machine.h"
#include "runtime/runtime.h"

struct machine machine_read(const struct topology *topology, const char *root);

// It watches the load for a tenth of a second, so call it while no team is alive.
struct settings settings_read(const struct topology *topology, const char *root);

// Clock ticks since boot. `tasks` is `busy` without interrupts.
struct cpu_ticks {
    double total, busy, tasks, stolen;
};

// Returns their sum over the CPUs, and fills in `each` [count] unless that is NULL.
struct cpu_ticks cpu_ticks_read(const char *root, const struct cpu *cpus, int count, struct cpu_ticks *each);

// Such as "zen5" or "neoverse-v2"; "generic" for a core that is not listed.
const char *microarchitecture_detect(const char *root);
