// The options that describe a CPU and how it is used, and the CPU catalogue with the user's entries in it.
#pragma once

#include <jansson.h>

#include "harness/options.h"
#include "results/hardware.h"
#include "runtime/runtime.h"

struct option_row cpus_option(const char **path);                  // --cpus
struct option_row sockets_option(int *sockets);                    // --sockets
struct option_row channels_option(int *channels);                  // --channels
struct option_row mts_option(int *mts);                            // --mts
struct option_row placement_option(enum placement_policy *policy); // --placement

// The built-in CPUs, then those of `path`, or without one, of moebench/cpus.json in the configuration folder.
json_t *cpus_load(const char *path, struct error *error);

// A saved probe, which `hardware` borrows.
json_t *probe_load(const char *path, struct hardware *hardware, struct error *error);
