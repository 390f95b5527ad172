// What the counters are made of: tables of events, sources that count them, and meters. All are kept.
#pragma once

#include <math.h>

#include "common/text.h"
#include "probes/counters/counters.h"

// Why something cannot be counted. Workers set it too, so it keeps no memory.
struct obstacle {
    char reason[256];   // empty where there is none
    const char *remedy; // a literal; "" where none is known
};

// `return OBSTRUCT(obstacle, "the remedy", "the reason", ...)` in a function that returns bool.
#define OBSTRUCT(...) (obstacle_set(__VA_ARGS__), false)
void obstacle_set(struct obstacle *obstacle, const char *remedy, const char *format, ...) PRINTF_LIKE(3);

// ---- The events of each microarchitecture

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

struct event_table {
    const char *name;
    const char *pfm_pmu;
    struct core_event core[MAX_CORE_EVENTS];           // up to the first with no name
    struct socket_event controller[MAX_SOCKET_EVENTS]; // up to the first with no PMU
};

// NULL past the last. The last is "generic", with the kernel's portable events.
const struct event_table *event_table_at(int index);

// As in perf_event_attr.
struct socket_encoding {
    uint32_t type;
    uint64_t configs[3];
};

// From the description of a PMU in its `folder` of /sys.
bool socket_event_encode(const char *folder, const char *terms, struct socket_encoding *encoding);

// ---- Sources: ways to count core events on the calling thread

// Events that are on the counters together.
struct event_set {
    int count;
    const struct core_event *events[MAX_CORE_EVENTS];
};

struct open_set {
    int count;
    int handles[MAX_CORE_EVENTS]; // the source's own
};

struct counter_source {
    const char *name;
    bool (*open)(const struct event_set *set, struct open_set *open, struct obstacle *obstacle);
    bool (*start)(const struct open_set *open, struct obstacle *obstacle);
    bool (*stop)(const struct open_set *open, double *counts,
                 struct obstacle *obstacle); // counts [open->count]
    void (*close)(struct open_set *open);
};

extern const struct counter_source papi_source, perf_source;

struct perf_event_attr;

// A stopped counter of the calling thread, or with a `cpu` of 0 or more, of all that runs there; -1 on
// failure. It starts and stops with its `leader`, which is -1 for the leader itself.
int perf_open(struct perf_event_attr attributes, int cpu, int leader, struct obstacle *obstacle);
bool perf_start(int descriptor, struct obstacle *obstacle);
bool perf_read(int descriptor, double *count, struct obstacle *obstacle);

// Makes up for a brief absence from the hardware; fails for a longer one, which would blur the phases.
bool perf_scale(uint64_t raw, uint64_t enabled_ns, uint64_t running_ns, double *count,
                struct obstacle *obstacle);

// ---- Meters: whatever counts quantities between a start and a stop

struct meter {
    bool (*start)(struct meter *meter, struct team *team, struct obstacle *obstacle);
    // Adds to counts [QUANTITY_COUNT]. Called only after a start that succeeded.
    bool (*stop)(struct meter *meter, struct team *team, double *counts, struct obstacle *obstacle);
    unsigned feeds;
    const char *method;
};

// Each constructor returns NULL where there is nothing to count with.

// The events of `table` that feed any of `feeds`, summed over a team.
struct meter *team_meter_create(const struct counter_source *source, const struct event_table *table,
                                unsigned feeds, struct obstacle *obstacle);

// `events` [MAX_SOCKET_EVENTS] on every matching PMU and each CPU of its cpumask, summed.
struct meter *socket_meter_create(const char *root, const struct socket_event *events, enum quantity quantity,
                                  struct obstacle *obstacle);

// Package energy from /sys/class/powercap.
struct meter *powercap_meter_create(const char *root, struct obstacle *obstacle);

enum { MAX_LIKWID_METERS = 4 };

// One meter for each useful group that the installed likwid has for this CPU. Returns how many, or 0 and why.
int likwid_meters_create(const struct topology *topology, struct meter **meters, struct obstacle *obstacle);

// Adds the quantities `feeds` in the output of `likwid-perfctr -O` to counts [QUANTITY_COUNT], summed over
// CPUs. Fails if one is absent or unreadable.
bool likwid_parse(const char *output, unsigned feeds, double *counts, struct obstacle *obstacle);

// ---- The counters together

// Without calibration. `root` is THIS_MACHINE, but in tests.
struct counters *counters_create(const struct topology *topology, const struct event_table *table,
                                 enum counter_choice choice, const char *root);

// Whether any quantity can be counted.
bool counters_any(const struct counters *counters);

// From now on the quantity has no value.
void counters_discard(struct counters *counters, enum quantity quantity, struct obstacle obstacle);

// What was counted on loops whose traffic and instructions are known.
struct calibration {
    struct counter_values streaming, resident;  // reading DRAM, and re-reading L3
    struct counter_values multiplying, tiling;  // at the int8 peaks of the vector units and of the tiles
    bool has_tiles, has_resident;               // no set may fit between L2 and L3
    double streamed_bytes, vector_instructions; // in one repeat
    int threads, sockets;
};

// False, with what was counted and what was due, for a quantity that disagrees or could not be read.
bool calibration_accepts(const struct calibration *calibration, enum quantity quantity,
                         struct obstacle *obstacle);

// Runs the loops on one core, and discards each counter that is not accepted.
void counters_calibrate(struct counters *counters, const struct topology *topology);
