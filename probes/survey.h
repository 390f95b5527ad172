// Everything that `moebench probe` measures. docs/probe.md lists the fields.
#pragma once

#include <jansson.h>

#include "runtime/runtime.h"

struct survey {
    const struct topology *topology;
    enum placement_policy policy;
    const int *threads; // rising
    int count;
    void (*announce)(const char *step);
};

// Adds the measurements to `record`. Whatever is not a sweep over threads is measured with the most threads.
bool survey_measure(const struct survey *survey, json_t *record, struct error *error);
