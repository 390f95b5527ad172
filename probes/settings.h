// The system settings that can spoil a measurement. They are only read.
#pragma once

#include <jansson.h>

#include "runtime/runtime.h"

// {NAME: {value, problem, fix}}, with `problem` and `fix` only where something is wrong.
// It watches the load for a tenth of a second, so call it while no team is alive. `root` is THIS_MACHINE.
json_t *settings_describe(const struct topology *topology, const char *root);
