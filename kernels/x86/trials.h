// The brief measurements behind an ISA's choices. They run on the calling thread, on data in its caches.
#pragma once

#include "kernels/kernels.h"
#include "kernels/peaks.h"

typedef double tick_source(void);
tick_source time_stamp_ticks;

// Operations in a tick of the time-stamp counter, at best.
double trial_loop_rate(arithmetic_loop *loop);

// The fewest tokens, or queries, from which `challenger` clearly beats `incumbent` at every count tried.
// NEVER if it does not at the most, or if its results are not the incumbent's.
int trial_products(const struct kernels *challenger, const struct kernels *incumbent, enum tensor_type type,
                   tick_source *ticks);
int trial_attention(const struct kernels *challenger, const struct kernels *incumbent, enum kv_type kv,
                    tick_source *ticks);
