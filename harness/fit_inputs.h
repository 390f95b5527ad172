// Turns published runs and the cells of run records into observations.
#pragma once

#include "results/observations.h"

// Starts with `cpus`, `unused`, `probes` and any `probed` set. The observations borrow the catalogue and the
// probes.
struct fit_inputs {
    const json_t *cpus;
    const struct hardware *probed; // the machine of all records; NULL: each run's own probe
    struct observations observations;
    int speeds_read; // more than the observations, where cells repeat
    json_t *probes;  // those found beside runs
    json_t *unused;  // [{source, reason}]: what could not be used
};

// A CSV file of published runs, a run record, or a folder of records. NULL is the built-in set.
bool fit_inputs_add(struct fit_inputs *inputs, const char *path, bool is_check, struct error *error);
