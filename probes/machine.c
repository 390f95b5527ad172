#include "probes/machine.h"

#include <string.h>
#include <sys/utsname.h>

#include "probes/dimms.h"
#include "probes/events.h"
#include "runtime/runtime.h"

// Arm's /proc/cpuinfo has no name, so the core's stands in.
static json_t *cpu_name(const char *cpuinfo, const char *microarchitecture) {
    const char *name = system_field(cpuinfo, "model name");
    size_t length = name ? strcspn(name, "\n") : 0;
    while (length && name[length - 1] == ' ') length--;
    json_t *text = length ? json_stringn(name, length) : NULL;
    return text ? text : json_string(microarchitecture);
}

// Null on Arm, whose guests are not told.
static json_t *is_guest(const char *cpuinfo) {
    const char *flags = system_field(cpuinfo, "flags");
    return flags ? json_boolean(strstr(flags, " hypervisor")) : json_null();
}

// A guest's firmware invents its modules.
static json_t *describe_dimms(const char *root, bool guest) {
    struct dimms dimms = guest ? (struct dimms){0} : dimms_read(root);
    if (!dimms.filled)
        return json_pack("{s:s, s:s}", "source", "unavailable", "reason",
                         guest ? "a guest does not see its host's modules"
                               : "the firmware's table cannot be read; run as root");
    return json_pack("{s:s, s:i, s:i, s:o}", "source", "firmware", "slots", dimms.slots, "filled",
                     dimms.filled, "mts", dimms.mts ? json_integer(dimms.mts) : json_null());
}

json_t *machine_describe(const struct topology *topology, const char *root) {
    struct system_text cpuinfo = system_read("%s/proc/cpuinfo", root);
    const char *microarchitecture = microarchitecture_detect(root)->name;
    struct utsname system;
    uname(&system);
    json_t *guest = is_guest(cpuinfo.text);
    // clang-format off
    return json_pack("{s:o, s:s, s:s, s:s, s:o, s:b, s:i, s:i, s:i, s:i, s:i, s:i, s:I, s:I, s:I, s:o}",
        "cpu", cpu_name(cpuinfo.text, microarchitecture),
        "architecture", system.machine,
        "microarchitecture", microarchitecture,
        "kernel", system.release,
        "virtual", guest,
        "simulated_topology", !topology->is_this_machine,
        "sockets", topology->socket_count,
        "nodes", topology->node_count,
        "l3_domains", topology->l3_domain_count,
        "machine_cores", topology->machine_core_count,
        "cores", topology->core_count,
        "cpus", topology->cpu_count,
        "l2_bytes", (json_int_t)topology->l2_bytes,
        "l3_bytes", (json_int_t)topology->l3_domain_bytes * topology->l3_domain_count,
        "memory_bytes", (json_int_t)limits_read(root).total_bytes,
        "dimms", describe_dimms(root, json_is_true(guest)));
    // clang-format on
}
