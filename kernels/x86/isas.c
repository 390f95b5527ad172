#include "kernels/x86/x86.h"

// Cores run 16-bit dot products at 2, 1.5, 1 or 0.5 times the rate of fp32. This lies far from each, so that
// noise does not flip the choice; at a tie fp32 is the more exact.
static const double PAIRS_WORTH = 1.25;

static bool beats_fp32(arithmetic_loop *pairs, arithmetic_loop *fp32) {
    return best_loop_rate(pairs) > PAIRS_WORTH * best_loop_rate(fp32);
}

static bool try_avx2(struct kernels *kernels, struct peaks *peaks) {
    struct x86_features has = x86_features();
    if (!has.avx2) return false;
    install_avx2(kernels);
    *peaks =
        (struct peaks){.isa = "avx2",
                       .int8_operations = has.avx_vnni ? 64 : 32,
                       .read = peak_read_avx2,
                       .arithmetic = {has.avx_vnni ? peak_int8_avxvnni : peak_int8_avx2, NULL, peak_fp32_avx2,
                                      has.avx_vnni ? peak_int16_avxvnni : peak_int16_avx2}};
    return true;
}

// VNNI is one instruction in place of two or three, and needs no measuring.
static void list_avx2(struct isa_choices *choices) {
    bool has_vnni = x86_features().avx_vnni;
    choices->of[choices->count++] = (struct isa_choice){"vnni", {"off", "on"}, !has_vnni, has_vnni};
    choices->of[choices->count++] = (struct isa_choice){"attention", {"fp32", "int16"}, .value = UNDECIDED};
}

static void settle_avx2(struct kernels *kernels, struct isa_choices *choices) {
    int uses_vnni = choices->of[0].value, *uses_int16 = &choices->of[1].value;
    if (uses_vnni) {
        install_avxvnni(kernels);
        kernels->caveat =
            "The AVX-VNNI kernels were timed only on Zen 5, and never tuned: this CPU may be capable of more.";
    }
    if (*uses_int16 == UNDECIDED)
        *uses_int16 = beats_fp32(uses_vnni ? peak_int16_avxvnni : peak_int16_avx2, peak_fp32_avx2);
    if (*uses_int16) (uses_vnni ? install_avxvnni_int16 : install_avx2_int16)(kernels);
}

static bool try_avx512(struct kernels *kernels, struct peaks *peaks) {
    struct x86_features has = x86_features();
    if (!has.avx512) return false;
    install_avx512(kernels);
    if (has.avx512_vbmi) install_avx512vbmi(kernels);
    *peaks = (struct peaks){.isa = "avx512",
                            .int8_operations = 128,
                            .read = peak_read_avx512,
                            .arithmetic = {peak_int8_avx512, has.avx512_bf16 ? peak_bf16_avx512 : NULL,
                                           peak_fp32_avx512, peak_int16_avx512}};
    if (has.amx)
        kernels->caveat =
            x86_request_tiles()
                ? "The avx512 kernels leave this CPU's AMX tiles idle: it may be capable of more."
                : "The operating system refuses this CPU's AMX tiles (Linux allows them from 5.16): it may be capable of more.";
    return true;
}

static void list_avx512(struct isa_choices *choices) {
    bool has_bf16 = x86_features().avx512_bf16;
    choices->of[choices->count++] =
        (struct isa_choice){"dot", {"fp32", "bf16"}, !has_bf16, has_bf16 ? UNDECIDED : 0};
}

static void settle_avx512(struct kernels *kernels, struct isa_choices *choices) {
    int *uses_bf16 = &choices->of[0].value;
    if (*uses_bf16 == UNDECIDED) *uses_bf16 = beats_fp32(peak_bf16_avx512, peak_fp32_avx512);
    if (*uses_bf16) install_avx512bf16(kernels);
}

static bool try_amx(struct kernels *kernels, struct peaks *peaks) {
    if (!x86_features().amx || !x86_request_tiles() || !try_avx512(kernels, peaks)) return false;
    kernels->caveat =
        "The amx kernels have never been timed or tuned on hardware, only used where a brief trial found them faster than AVX-512: this CPU may be capable of more.";
    peaks->isa = "amx";
    peaks->has_tiles = true;
    peaks->int8_operations = 2 * 16 * 16 * 64;
    peaks->arithmetic[ARITHMETIC_INT8] = peak_int8_amx;
    peaks->arithmetic[ARITHMETIC_BF16] = peak_bf16_amx;
    return true;
}

static void list_amx(struct isa_choices *choices) {
    list_avx512(choices);
    list_tile_choices(choices);
}

static void settle_amx(struct kernels *kernels, struct isa_choices *choices) {
    settle_avx512(kernels, choices);
    settle_tile_choices(kernels, choices->of + 1);
}

const struct isa vector_isas[MAX_ISAS] = {
    {"avx2",
     try_avx2,
     list_avx2,
     settle_avx2,
     {"avx2:vnni=off:attention=fp32", "avx2:vnni=off:attention=int16", "avx2:vnni=on:attention=fp32",
      "avx2:vnni=on:attention=int16"},
     false},
    {"avx512", try_avx512, list_avx512, settle_avx512, {"avx512:dot=fp32", "avx512:dot=bf16"}, false},
    {"amx", try_amx, list_amx, settle_amx, {"amx:dot=fp32:all=1"}, true},
};
