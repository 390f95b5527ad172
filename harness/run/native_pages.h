// What a record says about where our engine's weights lie.
#pragma once

#include <jansson.h>

#include "engine/memory/memory.h"

// Adds "pages" to an engine's description, and warns if they are not where --numa asked for them.
void pages_record(const struct weights *weights, json_t *engine);

// Adds the share of a cell's weight reads that stayed on the reading thread's node, and flags the cell if
// splitting did not keep them there.
void pages_record_reads(const struct weights *weights, double local_share, json_t *cell);
