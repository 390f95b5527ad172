#include <linux/perf_event.h>

#include "probes/counters/internal.h"

const char *const quantity_names[QUANTITY_COUNT] = {"cycles",     "instructions",     "vector_instructions",
                                                    "amx_cycles", "l3_reads",         "l3_misses",
                                                    "dram_lines", "controller_bytes", "joules"};

// clang-format off
#define RAW PERF_TYPE_RAW
#define L3_MISS (FEEDS(L3_READS) | FEEDS(L3_MISSES))

// No Intel event counts 512-bit integer instructions, so these CPUs have no count of vector instructions.
#define INTEL_CLOCKS                                                                                         \
    {"UNHALTED_CORE_CYCLES", RAW, 0x3c, 0, FEEDS(CYCLES)},                                                   \
    {"INSTRUCTIONS_RETIRED", RAW, 0xc0, 0, FEEDS(INSTRUCTIONS)}
#define RAPIDS_READS                                                                                         \
    {"LONGEST_LAT_CACHE:REFERENCE", RAW, 0x4f2e, 0,           FEEDS(L3_READS)},                              \
    {"LONGEST_LAT_CACHE:MISS",      RAW, 0x412e, 0,           FEEDS(L3_MISSES)},                             \
    {"OCR:READS_TO_CORE_DRAM",      RAW, 0x12a,  0x73c004477, FEEDS(DRAM_LINES)}
// By its encoding, because libpfm4 gives EXE:AMX_BUSY the wrong one on Granite Rapids.
#define AMX_BUSY {"r02b7", RAW, 0x2b7, 0, FEEDS(AMX_CYCLES)}
#define SAPPHIRE_CORE                                                                                        \
    {INTEL_CLOCKS, RAPIDS_READS, AMX_BUSY, {"OCR:HWPF_L3_L3_MISS", RAW, 0x12a, 0x94002380, FEEDS(DRAM_LINES)}}
#define IMC "uncore_imc_[0-9]*"
#define SAPPHIRE_CONTROLLER                                                                                  \
    {{IMC, "event=0x05,umask=0xcf", 64, "spr_unc_imc0::UNC_M_CAS_COUNT:RD"},                                 \
     {IMC, "event=0x05,umask=0xf0", 64, "spr_unc_imc0::UNC_M_CAS_COUNT:WR"}}

#define ZEN_CLOCKS                                                                                           \
    {"CYCLES_NOT_IN_HALT",   RAW, 0x76, 0, FEEDS(CYCLES)},                                                   \
    {"RETIRED_INSTRUCTIONS", RAW, 0xc0, 0, FEEDS(INSTRUCTIONS)}
#define ZEN_VECTORS {"RETIRED_FP_OPS_BY_WIDTH:PACK512_UOPS_RETIRED", RAW, 0x2008, 0, FEEDS(VECTOR_INSTRUCTIONS)}
#define ZEN_CONTROLLER {{"amd_umc_*", "event=0x0a,rdwrmask=1", 64, NULL}, {"amd_umc_*", "event=0x0a,rdwrmask=2", 64, NULL}}
// Before Zen 5 the fill events see L1 alone, so the L2 prefetcher's own events are added.
#define FILLS "ANY_DATA_CACHE_FILLS_FROM_SYSTEM:"
#define PREFETCHERS "L2_STREAM:L2_NEXT_LINE:L2_UP_DOWN:L2_BURST:L2_STRIDE"
#define L2_FILLS "L2_FILL_RESPONSE_SRC:"

#define NEOVERSE_CORE                                                                                        \
    {"CPU_CYCLES",       RAW, 0x11, 0, FEEDS(CYCLES)},                                                       \
    {"INST_RETIRED",     RAW, 0x08, 0, FEEDS(INSTRUCTIONS)},                                                 \
    {"LL_CACHE_RD",      RAW, 0x36, 0, FEEDS(L3_READS)},                                                     \
    {"LL_CACHE_MISS_RD", RAW, 0x37, 0, FEEDS(L3_MISSES) | FEEDS(DRAM_LINES)},                                \
    {"ASE_SPEC",         RAW, 0x74, 0, FEEDS(VECTOR_INSTRUCTIONS)}
#define SVE {"SVE_INST_SPEC", RAW, 0x8006, 0, FEEDS(VECTOR_INSTRUCTIONS)}
#define MESH {"arm_cmn_*", "hnf_mc_reqs", 64, NULL}

static const struct event_table tables[] = {
    {"ice-lake", "icx",
     {INTEL_CLOCKS,
      {"LONGEST_LAT_CACHE:REFERENCES", RAW, 0x4f2e, 0,           FEEDS(L3_READS)},
      {"LONGEST_LAT_CACHE:MISS",       RAW, 0x412e, 0,           FEEDS(L3_MISSES)},
      {"OCR:READS_TO_CORE_DRAM",       RAW, 0x1b7,  0x73c000477, FEEDS(DRAM_LINES)},
      {"OCR:HWPF_L3_L3_MISS",          RAW, 0x1b7,  0x94002380,  FEEDS(DRAM_LINES)}},
     {{IMC, "event=0x04,umask=0x0f", 64, "icx_unc_imc0::UNC_M_CAS_COUNT:RD"},
      {IMC, "event=0x04,umask=0x30", 64, "icx_unc_imc0::UNC_M_CAS_COUNT:WR"}}},
    {"sapphire-rapids", "spr", SAPPHIRE_CORE, SAPPHIRE_CONTROLLER},
    {"emerald-rapids",  "emr", SAPPHIRE_CORE, SAPPHIRE_CONTROLLER},
    {"granite-rapids", "gnr",
     {INTEL_CLOCKS, RAPIDS_READS, AMX_BUSY},
     {{IMC, "event=0x05,umask=0xcf", 64, "gnr_unc_imc0::UNC_M_CAS_COUNT_SCH0:RD"},
      {IMC, "event=0x05,umask=0xf0", 64, "gnr_unc_imc0::UNC_M_CAS_COUNT_SCH0:WR"},
      {IMC, "event=0x06,umask=0xcf", 64, "gnr_unc_imc0::UNC_M_CAS_COUNT_SCH1:RD"},
      {IMC, "event=0x06,umask=0xf0", 64, "gnr_unc_imc0::UNC_M_CAS_COUNT_SCH1:WR"}}},
    {"zen3", "amd64_fam19h_zen3",
     {ZEN_CLOCKS,
      {FILLS "INT_CACHE",                                         RAW, 0x244,  0, FEEDS(L3_READS)},
      {FILLS "EXT_CACHE_LCL:MEM_IO_LCL:EXT_CACHE_RMT:MEM_IO_RMT", RAW, 0x5c44, 0, L3_MISS},
      {FILLS "MEM_IO_LCL:MEM_IO_RMT",                             RAW, 0x4844, 0, FEEDS(DRAM_LINES)},
      {"L2_PREFETCH_HIT_L3:L2_HW_PREFETCHER",                     RAW, 0x1f71, 0, FEEDS(L3_READS)},
      {"L2_PREFETCH_MISS_L3:L2_HW_PREFETCHER",                    RAW, 0x1f72, 0, L3_MISS | FEEDS(DRAM_LINES)}},
     {{0}}},
    {"zen4", "amd64_fam19h_zen4",
     {ZEN_CLOCKS, ZEN_VECTORS,
      {FILLS "LOCAL_CCX",                                                       RAW, 0x244,  0, FEEDS(L3_READS)},
      {FILLS "NEAR_CACHE_NEAR_FAR:DRAM_IO_NEAR:FAR_CACHE_NEAR_FAR:DRAM_IO_FAR", RAW, 0x5c44, 0, L3_MISS},
      {FILLS "DRAM_IO_NEAR:DRAM_IO_FAR",                                        RAW, 0x4844, 0, FEEDS(DRAM_LINES)},
      {"L2_PREFETCH_HIT_L3:" PREFETCHERS,  RAW, 0x1f71, 0, FEEDS(L3_READS)},
      {"L2_PREFETCH_MISS_L3:" PREFETCHERS, RAW, 0x1f72, 0, L3_MISS | FEEDS(DRAM_LINES)}},
     ZEN_CONTROLLER},
    {"zen5", "amd64_fam1ah_zen5",
     {ZEN_CLOCKS, ZEN_VECTORS,
      {L2_FILLS "LOCAL_CCX",                                             RAW, 0x100000265, 0, FEEDS(L3_READS)},
      {L2_FILLS "NEAR_CACHE:FAR_CACHE:DRAM_IO_NEAR:DRAM_IO_FAR:ALT_MEM", RAW, 0x10000dc65, 0, L3_MISS},
      {L2_FILLS "DRAM_IO_NEAR:DRAM_IO_FAR",                              RAW, 0x100004865, 0, FEEDS(DRAM_LINES)}},
     ZEN_CONTROLLER},
    {"neoverse-n1", "arm_n1", {NEOVERSE_CORE},      {MESH}},
    {"neoverse-v1", "arm_v1", {NEOVERSE_CORE, SVE}, {MESH}},
    {"neoverse-n2", "arm_n2", {NEOVERSE_CORE, SVE}, {MESH}},
    {"neoverse-v2", "arm_v2", {NEOVERSE_CORE, SVE},
     {MESH, {"nvidia_scf_pmu_*", "cmem_rd_data", 32, NULL}, {"nvidia_scf_pmu_*", "cmem_wr_total_bytes", 1, NULL}}},
    {"generic", "perf",
     {{"perf::CYCLES",           PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES,       0, FEEDS(CYCLES)},
      {"perf::INSTRUCTIONS",     PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS,     0, FEEDS(INSTRUCTIONS)},
      {"perf::CACHE-REFERENCES", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_REFERENCES, 0, FEEDS(L3_READS)},
      {"perf::CACHE-MISSES",     PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES,     0, FEEDS(L3_MISSES) | FEEDS(DRAM_LINES)}},
     {{0}}},
};
// clang-format on

const struct event_table *event_table_at(int index) {
    return index < COUNT_OF(tables) ? &tables[index] : NULL;
}
