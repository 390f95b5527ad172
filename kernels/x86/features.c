#include "kernels/x86/x86.h"

#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    REQUEST_STATE = 0x1023, // arch_prctl's ARCH_REQ_XCOMP_PERM, which older headers lack
    TILE_DATA_STATE = 18,
};

struct cpuid_leaf {
    unsigned eax, ebx, ecx, edx;
};

// Zeros if the CPU has no such leaf.
static struct cpuid_leaf cpuid(unsigned number, unsigned subleaf) {
    struct cpuid_leaf leaf = {0};
    __get_cpuid_count(number, subleaf, &leaf.eax, &leaf.ebx, &leaf.ecx, &leaf.edx);
    return leaf;
}

static bool has_tiles(void) {
    unsigned wanted = 1U << 22 | 1U << 24 | 1U << 25; // AMX-BF16, AMX-TILE, AMX-INT8
    if ((cpuid(7, 0).edx & wanted) != wanted) return false;
    struct cpuid_leaf palette = cpuid(0x1d, 1);
    unsigned row_bytes = palette.ebx & 0xffff, tiles = palette.ebx >> 16, rows = palette.ecx & 0xffff;
    return row_bytes >= 64 && tiles >= 8 && rows >= 16;
}

// The compiler's checks include the OS's support for the registers. Every AVX2 CPU has F16C.
static struct x86_features detect(void) {
    __builtin_cpu_init();
    struct x86_features has = {.avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")};
    has.avx_vnni = has.avx2 && cpuid(7, 0).eax >= 1 && cpuid(7, 1).eax >> 4 & 1;
    has.avx512 = has.avx2 && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                 __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni");
    has.avx512_bf16 = has.avx512 && __builtin_cpu_supports("avx512bf16");
    has.avx512_vbmi = has.avx512 && __builtin_cpu_supports("avx512vbmi");
    has.amx = has.avx512_bf16 && has.avx512_vbmi && has_tiles();
    return has;
}

// Remembered, since in a VM each CPUID is a trap.
struct x86_features x86_features(void) {
    static struct x86_features features;
    if (!features.avx2) features = detect();
    return features;
}

bool x86_request_tiles(void) { return syscall(SYS_arch_prctl, REQUEST_STATE, TILE_DATA_STATE) == 0; }
