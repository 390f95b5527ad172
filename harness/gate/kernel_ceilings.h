// The ceilings that `moebench kernels` sets a kernel against.
#pragma once

#include "common/ceilings.h"
#include "runtime/runtime.h"

static const double SURVEY_SLICE_SECONDS = 2.5e-4;

// Raises each figure to the probes', and to what their loops reach in slices as short as a kernel's: on a
// busy host the probes' longer trials are never left alone, and a kernel would beat its ceiling.
// `working_set_gbs` is for the data of a hot case.
void kernel_ceilings_raise(struct ceilings *ceilings, const struct topology *topology,
                           const struct placement *placement, struct team *team);
