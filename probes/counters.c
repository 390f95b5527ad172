#include "probes/counters.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/memory.h"
#include "probes/likwid.h"
#include "runtime/runtime.h"

const char *const counter_choice_names[COUNTER_CHOICES] = {"auto", "papi", "perf", "likwid", "off"};

// Each set fits in five counters, and holds both sides of any ratio.
static const unsigned core_sets[] = {
    FEEDS(L3_READS) | FEEDS(L3_MISSES),
    FEEDS(DRAM_LINES),
    FEEDS(CYCLES) | FEEDS(INSTRUCTIONS) | FEEDS(VECTOR_INSTRUCTIONS) | FEEDS(AMX_CYCLES),
};

static const struct socket_event package_energy[MAX_SOCKET_EVENTS] = {{"power", "energy-pkg", 0x1p-32, NULL}};

// Energy counters step once a millisecond, and likwid's window is some milliseconds wider than ours.
static const double LEAST_PASS_SECONDS = 0.05, LEAST_LIKWID_SECONDS = 1;

enum schedule { EVERY_SAMPLE, IN_TURN, OWN_PASS };

struct slot {
    struct meter *meter;
    enum schedule schedule;
    bool is_counting;
    struct tally {
        double counts[QUANTITY_COUNT], seconds, repeats;
        struct error error;
    } tally;
};

struct counters {
    struct slot slots[COUNT_OF(core_sets) + 2 + MAX_LIKWID_METERS];
    int slot_count;
    unsigned usable;
    struct error reasons[QUANTITY_COUNT]; // for each that is not usable
    double start_seconds;
};

static void explain(struct counters *counters, unsigned feeds, const char *reason) {
    for (int quantity = 0; quantity < QUANTITY_COUNT; quantity++)
        if (feeds & 1U << quantity) error_set(&counters->reasons[quantity], STATUS_UNABLE, "%s", reason);
}

// A NULL meter, which `error` explains, leaves the quantities `wanted` unavailable.
static void add(struct counters *counters, struct meter *meter, enum schedule schedule, unsigned wanted,
                const struct error *error) {
    explain(counters, wanted, meter ? "this CPU has no such event" : error->message);
    if (!meter) return;
    counters->slots[counters->slot_count++] = (struct slot){.meter = meter, .schedule = schedule};
    counters->usable |= meter->feeds;
}

static void add_kernel_meters(struct counters *counters, const struct microarchitecture *microarchitecture,
                              enum counter_choice choice, const char *root) {
    struct error error;
    struct meter *meter;
    for (int set = 0; set < COUNT_OF(core_sets); set++) {
        meter = choice == COUNTERS_PERF
                    ? NULL
                    : team_meter_create(&papi_source, microarchitecture, core_sets[set], &error);
        if (!meter && choice != COUNTERS_PAPI)
            meter = team_meter_create(&perf_source, microarchitecture, core_sets[set], &error);
        add(counters, meter, IN_TURN, core_sets[set], &error);
    }
    meter = socket_meter_create(root, microarchitecture->controller, QUANTITY_CONTROLLER_BYTES, &error);
    add(counters, meter, EVERY_SAMPLE, FEEDS(CONTROLLER_BYTES), &error);
    meter = socket_meter_create(root, package_energy, QUANTITY_JOULES, &error);
    if (!meter) meter = powercap_meter_create(root, &error);
    add(counters, meter, EVERY_SAMPLE, FEEDS(JOULES), &error);
}

// likwid programs the counters behind the kernel's back, so nothing else may count in the same run.
static void add_likwid_meters(struct counters *counters, const struct topology *topology) {
    struct error error;
    struct meter *meters[MAX_LIKWID_METERS];
    int count = likwid_meters_create(topology, meters, &error);
    explain(counters, ~0U, count ? "not counted through likwid; use --counters auto" : error.message);
    for (int index = 0; index < count; index++) add(counters, meters[index], OWN_PASS, 0, &error);
}

struct counters *counters_open(const struct topology *topology,
                               const struct microarchitecture *microarchitecture, enum counter_choice choice,
                               const char *root) {
    struct counters *counters = allocate(1, sizeof *counters);
    if (choice == COUNTERS_OFF)
        explain(counters, ~0U, "counters are off; leave out --counters off");
    else if (choice == COUNTERS_LIKWID)
        add_likwid_meters(counters, topology);
    else
        add_kernel_meters(counters, microarchitecture, choice, root);
    return counters;
}

void counters_close(struct counters *counters) {
    for (int index = 0; index < counters->slot_count; index++) {
        struct meter *meter = counters->slots[index].meter;
        if (meter->release) meter->release(meter);
        free(meter);
    }
    free(counters);
}

bool counters_any(const struct counters *counters) { return counters->usable; }

void counters_discard(struct counters *counters, enum quantity quantity, const char *reason) {
    if (!(counters->usable & 1U << quantity)) return;
    counters->usable &= ~(1U << quantity);
    explain(counters, 1U << quantity, reason);
}

static bool is_live(const struct counters *counters, const struct slot *slot) {
    return slot->meter->feeds & counters->usable && slot->tally.error.status == STATUS_DONE;
}

static void start_slot(struct slot *slot, struct team *team) {
    slot->is_counting = slot->meter->start(slot->meter, team, &slot->tally.error);
}

static void stop_slot(struct slot *slot, struct team *team, double seconds, int repeats) {
    if (!slot->is_counting) return;
    slot->is_counting = false;
    slot->meter->stop(slot->meter, team, slot->tally.counts, &slot->tally.error);
    slot->tally.seconds += seconds;
    slot->tally.repeats += repeats;
}

void counters_start(struct counters *counters, struct team *team) {
    struct slot *next = NULL;
    for (int index = 0; index < counters->slot_count; index++) {
        struct slot *slot = &counters->slots[index];
        if (slot->schedule == IN_TURN && is_live(counters, slot) &&
            (!next || slot->tally.repeats < next->tally.repeats))
            next = slot;
    }
    if (next) start_slot(next, team);
    for (int index = 0; index < counters->slot_count; index++) {
        struct slot *slot = &counters->slots[index];
        if (slot->schedule == EVERY_SAMPLE && is_live(counters, slot)) start_slot(slot, team);
    }
    counters->start_seconds = clock_seconds();
}

void counters_stop(struct counters *counters, struct team *team) {
    double seconds = clock_seconds() - counters->start_seconds;
    for (int index = counters->slot_count - 1; index >= 0; index--)
        stop_slot(&counters->slots[index], team, seconds, 1);
}

static void give_own_pass(struct slot *slot, struct team *team, void (*repeat)(void *), void *state) {
    start_slot(slot, team);
    double start = clock_seconds(),
           least = slot->schedule == OWN_PASS ? LEAST_LIKWID_SECONDS : LEAST_PASS_SECONDS;
    int repeats = 0;
    for (; slot->is_counting && (!repeats || clock_seconds() < start + least); repeats++) repeat(state);
    stop_slot(slot, team, clock_seconds() - start, repeats);
}

static struct reading missing(const char *reason) {
    struct reading reading = {NAN, NAN, ""};
    snprintf(reading.note, sizeof reading.note, "%.255s", reason);
    return reading;
}

// Where several meters feed a quantity, each counts a part of it.
static struct reading read_quantity(const struct counters *counters, enum quantity quantity) {
    if (!(counters->usable & 1U << quantity)) return missing(counters->reasons[quantity].message);
    struct reading reading = {0};
    for (int index = 0; index < counters->slot_count; index++) {
        const struct slot *slot = &counters->slots[index];
        if (!(slot->meter->feeds & 1U << quantity)) continue;
        if (slot->tally.error.status != STATUS_DONE) return missing(slot->tally.error.message);
        if (!slot->tally.repeats)
            return missing("another program's work is not counted; run it under perf stat");
        reading.rate += slot->tally.counts[quantity] / slot->tally.seconds;
        reading.per_repeat += slot->tally.counts[quantity] / slot->tally.repeats;
        snprintf(reading.note, sizeof reading.note, "%s", slot->meter->method);
    }
    return reading;
}

struct readings counters_take(struct counters *counters, struct team *team, void (*repeat)(void *state),
                              void *state) {
    for (int index = 0; repeat && index < counters->slot_count; index++) {
        struct slot *slot = &counters->slots[index];
        if (is_live(counters, slot) && !slot->tally.repeats) give_own_pass(slot, team, repeat, state);
    }
    struct readings readings;
    for (int quantity = 0; quantity < QUANTITY_COUNT; quantity++)
        readings.of[quantity] = read_quantity(counters, quantity);
    for (int index = 0; index < counters->slot_count; index++)
        counters->slots[index].tally = (struct tally){0};
    return readings;
}
