// Loops that do nothing but read, or nothing but multiply and add: what no kernel can beat.
#pragma once

#include "common/base.h"
#include "common/work.h"

enum prefetch_hint { PREFETCH_NONE, PREFETCH_L1, PREFETCH_L2, PREFETCH_STREAMING };

struct read_pattern {
    int streams; // 1, 2, 4 or 8 equal parts, read in step
    enum prefetch_hint hint;
    int ahead_bytes;
};

enum { READ_UNIT = 2048 };

// `memory` is aligned to a cache line and `bytes` is a multiple of READ_UNIT. Returns the XOR of its words.
typedef uint64_t read_loop(const uint8_t *memory, size_t bytes, struct read_pattern pattern);

// Runs `rounds` times over its accumulators and returns the operations done; a multiply-add is two.
typedef double arithmetic_loop(int rounds);

struct peaks {
    const char *isa;
    int int8_operations; // for each instruction of the int8 loop
    read_loop *read;
    arithmetic_loop *arithmetic[ARITHMETIC_COUNT]; // NULL where the ISA's kernels have no use for one
    bool has_tiles;                                // the int8 and bf16 loops run on a matrix unit
};

// The loops of the ISAs that this machine can run, slowest first; `isa` is NULL past the last.
struct peaks peaks_at(int index);
struct peaks peaks_fastest(void);
struct peaks peaks_of_vectors(void); // the fastest that has no tiles
