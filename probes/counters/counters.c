#include "probes/counters/internal.h"
#include "probes/machine/machine.h"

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

enum meter_schedule { EVERY_SAMPLE, IN_TURN, OWN_PASS };

struct meter_slot {
    struct meter *meter;
    enum meter_schedule schedule;
    bool is_counting;
    struct meter_tally {
        double counts[QUANTITY_COUNT], seconds, repeats;
        struct obstacle obstacle;
    } tally;
};

struct counters {
    LIST(struct meter_slot) slots;
    unsigned usable;
    struct obstacle obstacles[QUANTITY_COUNT]; // of each that is not usable
    double start_seconds;
};

void obstacle_set(struct obstacle *obstacle, const char *remedy, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(obstacle->reason, sizeof obstacle->reason, format, arguments);
    va_end(arguments);
    obstacle->remedy = remedy;
}

static void explain(struct counters *counters, unsigned feeds, struct obstacle obstacle) {
    for (int quantity = 0; quantity < QUANTITY_COUNT; quantity++)
        if (feeds & 1U << quantity) counters->obstacles[quantity] = obstacle;
}

// A NULL meter, which `obstacle` explains, leaves the quantities `wanted` unavailable.
static void add(struct counters *counters, struct meter *meter, enum meter_schedule schedule, unsigned wanted,
                const struct obstacle *obstacle) {
    explain(counters, wanted, meter ? (struct obstacle){"this CPU has no such event", ""} : *obstacle);
    if (!meter) return;
    LIST_ADD(counters->slots, {.meter = meter, .schedule = schedule});
    counters->usable |= meter->feeds;
}

static void add_kernel_meters(struct counters *counters, const struct event_table *table,
                              enum counter_choice choice, const char *root) {
    struct obstacle obstacle;
    struct meter *meter;
    for (int set = 0; set < COUNT_OF(core_sets); set++) {
        meter = choice == COUNTERS_PERF ? NULL
                                        : team_meter_create(&papi_source, table, core_sets[set], &obstacle);
        if (!meter && choice != COUNTERS_PAPI)
            meter = team_meter_create(&perf_source, table, core_sets[set], &obstacle);
        add(counters, meter, IN_TURN, core_sets[set], &obstacle);
    }
    meter = socket_meter_create(root, table->controller, QUANTITY_CONTROLLER_BYTES, &obstacle);
    add(counters, meter, EVERY_SAMPLE, FEEDS(CONTROLLER_BYTES), &obstacle);
    meter = socket_meter_create(root, package_energy, QUANTITY_JOULES, &obstacle);
    if (!meter) meter = powercap_meter_create(root, &obstacle);
    add(counters, meter, EVERY_SAMPLE, FEEDS(JOULES), &obstacle);
}

// likwid programs the counters behind the kernel's back, so nothing else may count in the same run.
static void add_likwid_meters(struct counters *counters, const struct topology *topology) {
    struct obstacle obstacle;
    struct meter *meters[MAX_LIKWID_METERS];
    int count = likwid_meters_create(topology, meters, &obstacle);
    explain(counters, ~0U,
            count ? (struct obstacle){"not counted through likwid", "use --counters auto"} : obstacle);
    for (int index = 0; index < count; index++) add(counters, meters[index], OWN_PASS, 0, &obstacle);
}

struct counters *counters_create(const struct topology *topology, const struct event_table *table,
                                 enum counter_choice choice, const char *root) {
    struct counters *counters = keep(1, sizeof *counters);
    if (choice == COUNTERS_OFF)
        explain(counters, ~0U, (struct obstacle){"counters are off", "leave out --counters off"});
    else if (choice == COUNTERS_LIKWID)
        add_likwid_meters(counters, topology);
    else
        add_kernel_meters(counters, table, choice, root);
    return counters;
}

struct counters *counters_open(const struct topology *topology, enum counter_choice choice) {
    const char *microarchitecture = microarchitecture_detect(THIS_MACHINE);
    int index = 0;
    while (event_table_at(index + 1) && !text_equals(event_table_at(index)->name, microarchitecture)) index++;
    struct counters *counters = counters_create(topology, event_table_at(index), choice, THIS_MACHINE);
    counters_calibrate(counters, topology);
    return counters;
}

bool counters_any(const struct counters *counters) { return counters->usable; }

void counters_discard(struct counters *counters, enum quantity quantity, struct obstacle obstacle) {
    explain(counters, counters->usable & 1U << quantity, obstacle);
    counters->usable &= ~(1U << quantity);
}

static bool is_live(const struct counters *counters, const struct meter_slot *slot) {
    return slot->meter->feeds & counters->usable && !*slot->tally.obstacle.reason;
}

static void start_slot(struct meter_slot *slot, struct team *team) {
    slot->is_counting = slot->meter->start(slot->meter, team, &slot->tally.obstacle);
}

static void stop_slot(struct meter_slot *slot, struct team *team, double seconds, int repeats) {
    if (!slot->is_counting) return;
    slot->is_counting = false;
    slot->meter->stop(slot->meter, team, slot->tally.counts, &slot->tally.obstacle);
    slot->tally.seconds += seconds;
    slot->tally.repeats += repeats;
}

void counters_start(struct counters *counters, struct team *team) {
    struct meter_slot *next = NULL;
    FOR_EACH (slot, counters->slots)
        if (team && slot->schedule == IN_TURN && is_live(counters, slot) &&
            (!next || slot->tally.repeats < next->tally.repeats))
            next = slot;
    if (next) start_slot(next, team);
    FOR_EACH (slot, counters->slots)
        if (slot->schedule == EVERY_SAMPLE && is_live(counters, slot)) start_slot(slot, team);
    counters->start_seconds = clock_seconds();
}

void counters_stop(struct counters *counters, struct team *team) {
    double seconds = clock_seconds() - counters->start_seconds;
    for (int index = counters->slots.count - 1; index >= 0; index--)
        stop_slot(&counters->slots.values[index], team, seconds, 1);
}

static void give_own_pass(struct meter_slot *slot, struct team *team, void (*repeat)(void *), void *state) {
    start_slot(slot, team);
    double start = clock_seconds(),
           least = slot->schedule == OWN_PASS ? LEAST_LIKWID_SECONDS : LEAST_PASS_SECONDS;
    int repeats = 0;
    for (; slot->is_counting && (!repeats || clock_seconds() < start + least); repeats++) repeat(state);
    stop_slot(slot, team, clock_seconds() - start, repeats);
}

static struct counter_value missing(struct obstacle obstacle) {
    return (struct counter_value){NAN, NAN, "", kept_text("%s", obstacle.reason), obstacle.remedy};
}

// Where several meters feed a quantity, each counts a part of it.
static struct counter_value value_of(const struct counters *counters, enum quantity quantity) {
    if (!(counters->usable & 1U << quantity)) return missing(counters->obstacles[quantity]);
    struct counter_value value = {0, 0, "", "", ""};
    FOR_EACH (slot, counters->slots) {
        if (!(slot->meter->feeds & 1U << quantity)) continue;
        if (*slot->tally.obstacle.reason) return missing(slot->tally.obstacle);
        if (!slot->tally.repeats)
            return missing(
                (struct obstacle){"another program's work is not counted", "run it under perf stat"});
        value.rate += slot->tally.counts[quantity] / slot->tally.seconds;
        value.per_repeat += slot->tally.counts[quantity] / slot->tally.repeats;
        value.method = slot->meter->method;
    }
    return value;
}

struct counter_values counters_take(struct counters *counters, struct team *team, void (*repeat)(void *state),
                                    void *state) {
    FOR_EACH (slot, counters->slots)
        if (repeat && is_live(counters, slot) && !slot->tally.repeats)
            give_own_pass(slot, team, repeat, state);
    struct counter_values values;
    for (int quantity = 0; quantity < QUANTITY_COUNT; quantity++)
        values.of[quantity] = value_of(counters, quantity);
    FOR_EACH (slot, counters->slots) slot->tally = (struct meter_tally){0};
    return values;
}
