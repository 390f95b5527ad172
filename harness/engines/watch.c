// What disturbs a sample, for every engine: other load on its cores, stolen or stopped time, throttling and
// paging.
#include <stdatomic.h>
#include <stdlib.h>

#include "common/process.h"
#include "harness/engines/engines.h"
#include "probes/machine/machine.h"

// While one thread waits, a barrier holds up all, so the threads' losses add up. Each CPU of a quiet machine
// still loses a little to the kernel.
static const double HARMLESS_SHARE = 0.05, HARMLESS_SHARE_PER_CPU = 5e-4;
static const double WAKING_SECONDS = 1e-3;

// /proc/stat counts in ticks, and the CPUs' errors are independent. Another process is therefore judged over
// half a second at least, and only if it computed, or waited for a CPU, for some ticks.
static const double TICK_SECONDS = 0.01, TICKS_OF_ERROR = 1.5;
static const double LEAST_WINDOW_SECONDS = 0.5, LEAST_OWN_SECONDS = 0.05, LEAST_STARVED_SECONDS = 0.25;

static const double HUNG_SECONDS = 20, IDLE_CPUS = 0.5;
enum { LEAST_ROW_BYTES = 16 }; // less is a closing bracket, which follows the engine's slow exit

// Totals up to one moment.
struct reading {
    double at;
    struct process_usage own; // of this process and all that it has started
    double queued_seconds;    // that the team's threads have waited for their CPUs
    uint64_t throttled_periods;
    int stops;
    size_t printed;
    struct cpu_ticks ticks[]; // [cpu_count]
};

static void add_queued_time(struct worker *worker, void *nanoseconds) {
    (void)worker;
    struct system_text times = system_read("/proc/thread-self/schedstat"); // running, then queued
    const char *queued = strchr(times.text, ' ');
    if (queued) atomic_fetch_add((atomic_ullong *)nanoseconds, strtoull(queued, NULL, 10));
}

static struct reading *take_reading(struct watch *watch, pid_t child) {
    struct reading *reading = allocate(1, sizeof *reading + watch->cpu_count * sizeof *reading->ticks);
    atomic_ullong nanoseconds = 0;
    if (watch->team) team_run(watch->team, add_queued_time, &nanoseconds);
    reading->queued_seconds = (double)nanoseconds * 1e-9;
    reading->throttled_periods = limits_throttled_periods(watch->root);
    reading->own = process_usage(child);
    watch->stops_seen += reading->own.is_stopped;
    reading->stops = watch->stops_seen + process_resumptions();
    cpu_ticks_read(watch->root, watch->cpus, watch->cpu_count, reading->ticks);
    reading->at = clock_seconds();
    watch->readings = reallocate(watch->readings, watch->count + 1, sizeof(struct reading *));
    return watch->readings[watch->count++] = reading;
}

// The threads' CPUs with their SMT siblings, whose load slows them too.
static void list_cpus(struct watch *watch, const struct topology *topology,
                      const struct placement *placement) {
    watch->cpus = allocate(topology->cpu_count, sizeof *watch->cpus);
    bool *is_used = allocate(topology->core_count, sizeof *is_used);
    for (const struct cpu *cpu = placement->cpus; cpu < placement->cpus + placement->threads; cpu++)
        if (cpu->os_index >= 0 && topology->is_this_machine) is_used[cpu->core] = true;
    for (int index = 0; index < topology->cpu_count; index++)
        if (is_used[topology->cpus[index].core]) watch->cpus[watch->cpu_count++] = topology->cpus[index];
    free(is_used);
}

struct watch watch_start(const char *root, const struct topology *topology, const struct placement *placement,
                         struct team *team) {
    struct watch watch = {root, .team = team};
    list_cpus(&watch, topology, placement);
    take_reading(&watch, 0);
    watch.worked_at = awake_seconds();
    return watch;
}

static double busy_seconds(const struct watch *watch, const struct reading *from, const struct reading *to) {
    double ticks = 0;
    for (int cpu = 0; cpu < watch->cpu_count; cpu++) ticks += to->ticks[cpu].tasks - from->ticks[cpu].tasks;
    return ticks * TICK_SECONDS;
}

bool watch_observe(void *state, pid_t child, size_t printed, struct error *error) {
    struct watch *watch = state;
    const struct reading *last = watch->readings[watch->count - 1];
    struct reading *now = take_reading(watch, child);
    now->printed = printed;
    // A wrapper may hand the work to a process that is not its own, as a container's client does.
    if (printed > last->printed || now->own.child_seconds > last->own.child_seconds || now->own.is_stopped ||
        busy_seconds(watch, last, now) > IDLE_CPUS * (now->at - last->at) + TICK_SECONDS)
        watch->worked_at = awake_seconds();
    return awake_seconds() - watch->worked_at < HUNG_SECONDS ||
           FAIL(error, STATUS_FAILED, "it hung: it used no CPU and printed nothing for %g s", HUNG_SECONDS);
}

bool load_is_ignored(void) { return getenv("MOEBENCH_IGNORE_LOAD"); }

static unsigned disturbances(const struct watch *watch, const struct reading *from,
                             const struct reading *to) {
    double seconds = to->at - from->at, stolen = 0;
    for (int cpu = 0; cpu < watch->cpu_count; cpu++)
        stolen = fmax(stolen, (to->ticks[cpu].stolen - from->ticks[cpu].stolen - 1) * TICK_SECONDS);
    double child_seconds = to->own.child_seconds - from->own.child_seconds;
    double others = busy_seconds(watch, from, to) - child_seconds - (to->own.seconds - from->own.seconds) -
                    TICKS_OF_ERROR * TICK_SECONDS * sqrt(watch->cpu_count);
    double queued = to->queued_seconds - from->queued_seconds - WAKING_SECONDS;
    double harmless = (HARMLESS_SHARE + HARMLESS_SHARE_PER_CPU * watch->cpu_count) * seconds;
    unsigned stopped = (to->stops > from->stops) << FLAG_STOPPED;
    bool is_starved = to->own.child_queued_seconds - from->own.child_queued_seconds > LEAST_STARVED_SECONDS;
    if (load_is_ignored() || (!watch->team && child_seconds < LEAST_OWN_SECONDS && !is_starved))
        return stopped;
    return stopped | (fmax(others, queued) > harmless) << FLAG_CONTENDED |
           (stolen > HARMLESS_SHARE * seconds) << FLAG_STOLEN |
           (to->throttled_periods > from->throttled_periods) << FLAG_THROTTLED |
           (to->own.major_faults > from->own.major_faults) << FLAG_PAGE_FAULTS;
}

static unsigned judge_and_free(struct watch *watch, int first, int last) {
    unsigned flags = disturbances(watch, watch->readings[first], watch->readings[last]);
    for (int index = 0; index < watch->count; index++) free(watch->readings[index]);
    free(watch->readings);
    free(watch->cpus);
    return flags;
}

unsigned watch_stop(struct watch *watch) {
    take_reading(watch, 0);
    return judge_and_free(watch, 0, watch->count - 1);
}

unsigned watch_stop_process(struct watch *watch, double timed_seconds) {
    struct reading **readings = watch->readings;
    int last = watch->count - 1;
    while (last > 1 && readings[last]->printed < readings[last - 1]->printed + LEAST_ROW_BYTES) last--;
    int first = MAX(last - 1, 0);
    double start = readings[first]->at - fmax(timed_seconds, LEAST_WINDOW_SECONDS);
    while (first > 0 && readings[first]->at > start) first--;
    return judge_and_free(watch, first, last);
}

struct watch watch_start_server(const struct topology *topology, pid_t pid) {
    struct watch watch = {THIS_MACHINE, .server = pid};
    list_cpus(&watch, topology, &(struct placement){topology->cpu_count, .cpus = topology->cpus});
    take_reading(&watch, pid);
    return watch;
}

unsigned watch_stop_server(struct watch *watch, double *busy_cpus) {
    const struct reading *from = watch->readings[0], *to = take_reading(watch, watch->server);
    double seconds =
        watch->server ? to->own.child_seconds - from->own.child_seconds : busy_seconds(watch, from, to);
    *busy_cpus = seconds / (to->at - from->at);
    return judge_and_free(watch, 0, 1);
}
