#include "probes/settings.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

#include "probes/load.h"
#include "runtime/runtime.h"

#define CPU_FOLDER "/sys/devices/system/cpu"
#define HUGE_PAGE_FILE "/sys/kernel/mm/transparent_hugepage/enabled"

enum { WATCH_MICROSECONDS = 100000 };

static const double MOST_STOLEN_SHARE = 0.02, MOST_BUSY_CPUS = 0.3, MOST_BUSY_SHARE = 0.03;

struct facts {
    const char *root;
    const struct topology *topology;
    struct limits limits;
};

static json_t *fine(json_t *value) { return json_pack("{s:o?}", "value", value); }

static json_t *judged(json_t *value, bool is_wrong, const char *problem, const char *fix) {
    return is_wrong ? json_pack("{s:o?, s:s, s:s}", "value", value, "problem", problem, "fix", fix)
                    : fine(value);
}

static json_t *governor(const struct facts *facts) {
    const char *name = "";
    struct system_text file = {0};
    for (int index = 0; index < facts->topology->cpu_count && (!index || !strcmp(name, "performance"));
         index++) {
        file = system_read("%s" CPU_FOLDER "/cpu%d/cpufreq/scaling_governor", facts->root,
                           facts->topology->cpus[index].os_index);
        name = file.text;
    }
    return judged(file.found ? json_string(name) : NULL, file.found && strcmp(name, "performance") != 0,
                  "the CPU governor lets clocks fall between samples",
                  "echo performance | sudo tee " CPU_FOLDER "/cpu*/cpufreq/scaling_governor");
}

static json_t *boost(const struct facts *facts) {
    double no_turbo = system_number("%s" CPU_FOLDER "/intel_pstate/no_turbo", facts->root);
    double on = isnan(no_turbo) ? system_number("%s" CPU_FOLDER "/cpufreq/boost", facts->root) : 1 - no_turbo;
    if (isnan(on)) return fine(NULL);
    return judged(json_string(on ? "on" : "off"), !on,
                  "boost is off, so the CPU is slower than it is in service",
                  isnan(no_turbo) ? "echo 1 | sudo tee " CPU_FOLDER "/cpufreq/boost"
                                  : "echo 0 | sudo tee " CPU_FOLDER "/intel_pstate/no_turbo");
}

static json_t *smt(const struct facts *facts) {
    struct system_text control = system_read("%s" CPU_FOLDER "/smt/control", facts->root);
    bool is_active = system_number("%s" CPU_FOLDER "/smt/active", facts->root) == 1;
    return fine(control.found ? json_sprintf("%s (%s)", control.text, is_active ? "active" : "not active")
                              : NULL);
}

// The file lists every mode, with the chosen one in brackets.
static json_t *huge_pages(const struct facts *facts) {
    struct system_text modes = system_read("%s" HUGE_PAGE_FILE, facts->root);
    const char *mode = strchr(modes.text, '[');
    return judged(mode ? json_stringn(mode + 1, strcspn(mode + 1, "]")) : NULL, strstr(modes.text, "[never]"),
                  "without huge pages, streaming weights misses the TLB",
                  "echo madvise | sudo tee " HUGE_PAGE_FILE);
}

static json_t *numa_balancing(const struct facts *facts) {
    double mode = system_number("%s/proc/sys/kernel/numa_balancing", facts->root);
    return judged(
        isnan(mode) ? NULL : json_string(mode ? "on" : "off"), mode > 0 && facts->topology->node_count > 1,
        "NUMA balancing unmaps and moves pages during a run", "sudo sysctl kernel.numa_balancing=0");
}

static json_t *swap(const struct facts *facts) {
    struct system_text memory = system_read("%s/proc/meminfo", facts->root);
    double total = 1024 * system_field_number(memory.text, "SwapTotal");
    double used = total - 1024 * system_field_number(memory.text, "SwapFree");
    return judged(total > 0 ? json_sprintf("%.1f of %.1f GB used", used / 1e9, total / 1e9)
                            : json_string("none"),
                  used > 0.01 * (double)facts->limits.total_bytes,
                  "the machine has been swapping, and may swap weights out", "sudo swapoff -a");
}

static json_t *cpu_quota(const struct facts *facts) {
    double quota = facts->limits.cpu_quota;
    return judged(
        quota ? json_sprintf("%g CPUs", quota) : json_string("none"),
        quota && quota < facts->topology->cpu_count, "a cgroup quota allows fewer CPUs than are visible",
        "docker run --cpuset-cpus=LIST in place of --cpus, or systemd-run --scope -p CPUQuota= COMMAND");
}

static json_t *memory_limit(const struct facts *facts) {
    double bytes = (double)facts->limits.cgroup_bytes;
    return judged(bytes ? json_sprintf("%.1f GB", bytes / 1e9) : json_string("none"),
                  bytes && bytes < 0.5 * (double)facts->limits.total_bytes,
                  "a cgroup allows under half of the memory, so more models are folded",
                  "docker run without --memory, or srun --mem=0");
}

static json_t *hybrid_cores(const struct facts *facts) {
    int slow = 0, count = facts->topology->cpu_count;
    for (int index = 0; index < count; index++) slow += facts->topology->cpus[index].is_slow;
    return judged(slow ? json_sprintf("%d of %d CPUs are slower", slow, count) : json_string("none"),
                  slow && slow < count, "efficiency cores hold the others back at every barrier",
                  "hwloc-bind --cpukind 1 all -- moebench COMMAND");
}

static json_t *counter_permission(const struct facts *facts) {
    double level = system_number("%s/proc/sys/kernel/perf_event_paranoid", facts->root);
    return judged(isnan(level) ? NULL : json_sprintf("perf_event_paranoid is %g", level),
                  level > 2 && (geteuid() != 0 || *facts->root), "users may not read hardware counters",
                  "sudo sysctl kernel.perf_event_paranoid=0");
}

// An idle guest has nothing stolen, so steal time is taken over all its work since boot.
static void add_load(json_t *settings, const struct facts *facts) {
    struct cpu_times before = cpu_times_read(facts->topology, facts->root);
    usleep(WATCH_MICROSECONDS);
    struct cpu_times after = cpu_times_read(facts->topology, facts->root);
    double stolen = after.stolen / fmax(1, after.busy + after.stolen);
    json_object_set_new(settings, "steal_time",
                        judged(json_sprintf("%.1f%%", 100 * stolen), stolen > MOST_STOLEN_SHARE,
                               "the hypervisor gives this guest's CPU time to others",
                               "use a dedicated or metal instance"));
    double share = (after.busy - before.busy) / fmax(1, after.total - before.total);
    double cpus = share * facts->topology->cpu_count;
    json_object_set_new(
        settings, "other_load",
        judged(json_sprintf("%.1f CPUs", cpus), cpus > MOST_BUSY_CPUS && share > MOST_BUSY_SHARE,
               "other programs are using these CPUs", "ps -eo pid,pcpu,comm --sort=-pcpu | head"));
}

json_t *settings_describe(const struct topology *topology, const char *root) {
    static const struct {
        const char *name;
        json_t *(*check)(const struct facts *facts);
    } checks[] = {
        {"governor", governor},
        {"boost", boost},
        {"smt", smt},
        {"huge_pages", huge_pages},
        {"numa_balancing", numa_balancing},
        {"swap", swap},
        {"cpu_quota", cpu_quota},
        {"memory_limit", memory_limit},
        {"hybrid_cores", hybrid_cores},
        {"counter_permission", counter_permission},
    };
    struct facts facts = {root, topology, limits_read(root)};
    json_t *settings = json_object();
    for (int index = 0; index < COUNT_OF(checks); index++)
        json_object_set_new(settings, checks[index].name, checks[index].check(&facts));
    add_load(settings, &facts);
    return settings;
}
