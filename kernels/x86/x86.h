// What the x86 files give to kernels/x86/isas.c and to each other.
#pragma once

#include "kernels/select/isas.h"

// What this CPU and its operating system support.
struct x86_features {
    bool avx2; // with FMA and F16C
    bool avx_vnni;
    bool avx512; // with BW, DQ, VL and VNNI
    bool avx512_bf16, avx512_vbmi;
    bool amx; // int8 and bf16 tiles of the shape that the kernels use, whatever the OS says
};

struct x86_features x86_features(void);

// Linux faults on tile instructions until the process has asked for them. It then holds for every thread.
bool x86_request_tiles(void);

// avx2 and avx512 each fill a table. The rest override parts of the one that they are named after or, for
// amx, of avx512bf16.
installer install_avx2, install_avx2_int16, install_avxvnni, install_avxvnni_int16;
installer install_avx512, install_avx512bf16, install_avx512vbmi, install_amx_matmuls, install_amx_attention;

read_loop peak_read_avx2, peak_read_avx512;
arithmetic_loop peak_int8_avx2, peak_int16_avx2, peak_fp32_avx2, peak_int8_avxvnni, peak_int16_avxvnni;
arithmetic_loop peak_int8_avx512, peak_int16_avx512, peak_bf16_avx512, peak_fp32_avx512;
arithmetic_loop peak_int8_amx, peak_bf16_amx;

// tuning.c: the brief measurements behind an ISA's choices. They run on the calling thread, in its caches.
typedef double tick_source(void);
tick_source time_stamp_ticks;

// Operations in a tick of the time-stamp counter, at best.
double best_loop_rate(arithmetic_loop *loop);

// The fewest tokens, or queries, from which `candidate` clearly beats `baseline` at every count tried.
// NEVER if it does not at the most, or if its results are not the baseline's.
int tune_matmul(const struct kernels *candidate, const struct kernels *baseline, enum tensor_type type,
                tick_source *ticks);
int tune_attention(const struct kernels *candidate, const struct kernels *baseline, enum kv_type kv,
                   tick_source *ticks);

// amx_table.c: for each type of weights and of cache, AMX from some count of tokens or queries on, and the
// AVX-512 kernels below it.
void list_tile_choices(struct isa_choices *choices); // appends each count

// `kernels` holds the AVX-512 table, and `choices` those that were appended.
void settle_tile_choices(struct kernels *kernels, struct isa_choice *choices);
