// The memory modules, from the firmware's SMBIOS table, which only root may read.
#pragma once

#include "runtime/runtime.h"

struct dimms {
    int slots, filled; // 0 slots where the table cannot be read
    int mts;           // the configured speed of the slowest; 0 where it is not given
};

struct dimms dimms_read(const char *root);
