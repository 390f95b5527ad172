// Anything that counts quantities between a start and a stop: core events on a team, a socket's PMU,
// powercap, likwid.
#pragma once

#include "probes/thread_counters.h"
#include "runtime/runtime.h"

struct meter {
    bool (*start)(struct meter *meter, struct team *team, struct error *error);
    // Adds to counts [QUANTITY_COUNT]. Called only after a start that succeeded.
    bool (*stop)(struct meter *meter, struct team *team, double *counts, struct error *error);
    void (*release)(struct meter *meter); // frees what it holds, but not the meter; may be NULL
    unsigned feeds;
    char method[96];
};

// Each constructor returns NULL, with the reason and the remedy, where there is nothing to count with.

// The events of `microarchitecture` that feed any of `feeds`, summed over a team.
struct meter *team_meter_create(const struct counter_source *source,
                                const struct microarchitecture *microarchitecture, unsigned feeds,
                                struct error *error);

// `events` [MAX_SOCKET_EVENTS] on every matching PMU and each CPU of its cpumask, summed.
struct meter *socket_meter_create(const char *root, const struct socket_event *events, enum quantity quantity,
                                  struct error *error);

// Package energy from /sys/class/powercap.
struct meter *powercap_meter_create(const char *root, struct error *error);
