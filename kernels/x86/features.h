// What this CPU and its operating system support.
#pragma once

#include <stdbool.h>

struct x86_features {
    bool avx2; // with FMA and F16C
    bool avx_vnni;
    bool avx512; // with BW, DQ, VL and VNNI
    bool avx512_bf16;
    bool amx; // int8 and bf16 tiles of the shape that the kernels use, whatever the OS says
};

struct x86_features x86_features(void);

// Linux faults on tile instructions until the process has asked for them. It then holds for every thread.
bool x86_request_tiles(void);
