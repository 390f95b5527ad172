// The `amx` table: for each type of weights and of cache, tiles from some count of tokens or queries on, and
// the AVX-512 kernels below it.
#pragma once

#include "kernels/kernels.h"
#include "kernels/select/isas.h"

// Appends one choice for each type: that count.
void list_tile_choices(struct choices *choices);

// `kernels` holds the AVX-512 table, and `choices` those that were appended.
void settle_tile_choices(struct kernels *kernels, struct choice *choices);
