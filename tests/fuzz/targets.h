// Our parsers as fuzz targets. libFuzzer drives them for minutes, and test_fuzz.c for moments.
#pragma once

#include "common/base.h"

struct fuzz_target {
    const char *name; // also of its folder in tests/fuzz/seeds/
    // Returns whether the input was accepted. Aborts where a promise of the parser is broken.
    bool (*run)(const uint8_t *bytes, size_t size);
    bool takes_json;
};

extern const struct fuzz_target fuzz_targets[]; // ended by {0}

// Each changes `bytes` in place, as `seed` decides, and returns the new size, which is at most `capacity`.
size_t mutate_bytes(uint8_t *bytes, size_t size, size_t capacity, uint64_t seed);

// Replaces or removes one value and keeps the text JSON. Returns 0 where that cannot be done.
size_t mutate_json(uint8_t *bytes, size_t size, size_t capacity, uint64_t seed);

// Runs the target, and frees what it kept.
bool fuzz_run(const struct fuzz_target *target, const uint8_t *bytes, size_t size);
