// Another machine's /proc and /sys in the scratch folder, and its topology.
#pragma once

#include <stdlib.h>

#include "runtime/runtime.h"
#include "tests/support/support.h"

// Write the file `path` of the machine `name`, and return that machine's root.
const char *fake_bytes(const char *name, const char *path, const void *bytes, size_t size);
const char *fake_file(const char *name, const char *path, const char *text); // adds a newline

// From a description in the syntax of HWLOC_SYNTHETIC.
struct topology *fake_topology(const char *description);
