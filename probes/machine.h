// What this machine is, for the record. Nothing in it names a host, a user or a serial number.
#pragma once

#include <jansson.h>

#include "runtime/runtime.h"

// cpu (its name), architecture, microarchitecture, kernel, virtual, sockets, nodes, l3_domains, cores, cpus,
// l2_bytes, l3_bytes, memory_bytes, dimms. `root` is THIS_MACHINE.
json_t *machine_describe(const struct topology *topology, const char *root);
