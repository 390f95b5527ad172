// The machine of the records that these suites make up.
#pragma once

#include "common/machine.h"

#define EPYC_9175F                                                                                           \
    ((struct machine){.cpu = "AMD EPYC 9175F 16-Core Processor",                                             \
                      .microarchitecture = "zen5",                                                           \
                      .sockets = 1,                                                                          \
                      .nodes = 1,                                                                            \
                      .l3_domains = 16,                                                                      \
                      .cores = 16,                                                                           \
                      .cpus = 32,                                                                            \
                      .memory_bytes = 380ULL << 30})
