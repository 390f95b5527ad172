#include "kernels/select/isas.h"

#include <sys/auxv.h>
#include <sys/prctl.h>

#include "kernels/arm/arm.h"

#define NEVER_TIMED(isa)                                                                                     \
    "The " isa " kernels were tested under emulation and tuned by static analysis, and have never been "     \
    "timed on hardware: this CPU may be capable of more."

enum { SVE_BYTES = 32 }; // what kernels/arm/sve/ is compiled for

// Linux lists only what both the CPU and the kernel support.
static bool has_all(unsigned long list, unsigned long features) {
    return (getauxval(list) & features) == features;
}

static bool try_neon(struct kernels *kernels, struct peaks *peaks) {
    if (!has_all(AT_HWCAP, HWCAP_ASIMDDP)) return false;
    install_neon(kernels);
    kernels->caveat = NEVER_TIMED("neon");
    // The baseline of aarch64 has NEON, so the scalar loops already read and multiply whole vectors.
    *peaks = (struct peaks){.isa = "neon",
                            .int8_operations = 32,
                            .read = peak_read_scalar,
                            .arithmetic = {peak_int8_neon, NULL, peak_fp32_scalar}};
    return true;
}

static bool try_i8mm(struct kernels *kernels, struct peaks *peaks) {
    if (!has_all(AT_HWCAP2, HWCAP2_I8MM) || !try_neon(kernels, peaks)) return false;
    install_i8mm(kernels);
    kernels->caveat = NEVER_TIMED("i8mm");
    peaks->isa = "i8mm";
    peaks->int8_operations = 64;
    peaks->arithmetic[ARITHMETIC_INT8] = peak_int8_i8mm;
    if (has_all(AT_HWCAP2, HWCAP2_BF16)) {
        install_i8mm_bf16(kernels);
        peaks->arithmetic[ARITHMETIC_BF16] = peak_bf16_i8mm;
    }
    return true;
}

// At 128 bits SVE has the registers and the pipes of NEON, and nothing to gain over i8mm.
static bool try_sve(struct kernels *kernels, struct peaks *peaks) {
    if (!has_all(AT_HWCAP2, HWCAP2_SVEI8MM | HWCAP2_SVEBF16) ||
        (prctl(PR_SVE_GET_VL) & PR_SVE_VL_LEN_MASK) != SVE_BYTES || !try_i8mm(kernels, peaks))
        return false;
    install_sve(kernels);
    kernels->caveat = NEVER_TIMED("sve");
    *peaks = (struct peaks){.isa = "sve",
                            .int8_operations = 128,
                            .read = peak_read_sve,
                            .arithmetic = {peak_int8_sve, peak_bf16_sve, peak_fp32_sve}};
    return true;
}

const struct isa vector_isas[MAX_ISAS] = {
    {.name = "neon", .try_install = try_neon},
    {.name = "i8mm", .try_install = try_i8mm},
    {.name = "sve", .try_install = try_sve},
};
