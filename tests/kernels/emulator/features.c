// In place of kernels/x86/features.c: the emulated CPU has everything. Its avx512 table goes without VBMI, as
// Cascade Lake's does and few machines can test; the amx table runs those instructions.
#include "kernels/x86/x86.h"

#include "tests/kernels/emulator/tiles.h"

struct x86_features x86_features(void) {
    __builtin_cpu_init();
    bool runs = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    return (struct x86_features){
        .avx2 = runs, .avx_vnni = runs, .avx512 = runs, .avx512_bf16 = runs, .amx = runs};
}

bool x86_request_tiles(void) { return emulated_tiles_permitted = true; }
