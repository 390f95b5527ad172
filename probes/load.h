// How busy the CPUs that this process may use are with other work.
#pragma once

#include "runtime/runtime.h"

// Clock ticks since boot, summed over the usable CPUs.
struct cpu_times {
    double total, busy, stolen;
};

struct cpu_times cpu_times_read(const struct topology *topology, const char *root);
