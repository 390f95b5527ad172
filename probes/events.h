// What is counted, and the events that count it on each microarchitecture.
#pragma once

#include "runtime/runtime.h"

enum quantity {
    // Counted on each worker, in user mode
    QUANTITY_CYCLES,
    QUANTITY_INSTRUCTIONS,
    QUANTITY_VECTOR_INSTRUCTIONS,
    QUANTITY_AMX_CYCLES,
    QUANTITY_L3_READS,
    QUANTITY_L3_MISSES,
    QUANTITY_DRAM_LINES,
    // Counted for whole sockets, other programs included
    QUANTITY_CONTROLLER_BYTES,
    QUANTITY_JOULES,
    QUANTITY_COUNT,
};

extern const char *const quantity_names[QUANTITY_COUNT];

#define FEEDS(quantity) (1U << QUANTITY_##quantity)

// A quantity is the sum of the events that feed it.
struct core_event {
    const char *name; // as libpfm4, and so PAPI, spells it
    uint32_t type;    // this and the configs are perf_event_attr's
    uint64_t config, config1;
    unsigned feeds;
};

struct socket_event {
    const char *pmus;  // a glob of the kernel's PMU names
    const char *terms; // such as "event=0x05,umask=0xcf", or a name in the PMU's events folder
    double scale;      // bytes or joules a count
    const char *name;  // in libpfm4; NULL where it has none
};

enum { MAX_CORE_EVENTS = 10, MAX_SOCKET_EVENTS = 4 };

struct microarchitecture {
    const char *name;
    const char *pfm_pmu;
    struct core_event core[MAX_CORE_EVENTS];           // up to the first with no name
    struct socket_event controller[MAX_SOCKET_EVENTS]; // up to the first with no PMU
};

// NULL past the last. The last is "generic", with the kernel's portable events.
const struct microarchitecture *microarchitecture_at(int index);
const struct microarchitecture *microarchitecture_detect(const char *root);
