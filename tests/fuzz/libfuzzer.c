// libFuzzer's entry points. FUZZ_TARGET names the target.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/fuzz/targets.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t capacity);

static const struct fuzz_target *target = fuzz_targets;

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    const char *name = getenv("FUZZ_TARGET");
    while (target->name && (!name || strcmp(name, target->name) != 0)) target++;
    if (target->name) return 0;
    fputs("FUZZ_TARGET must name a folder of tests/fuzz/seeds\n", stderr);
    exit(2);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    fuzz_run(target, bytes, size);
    return 0;
}

// Changing the bytes of JSON mostly tests the JSON library, so three changes in four are to its values.
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed) {
    size_t changed = target->takes_json && seed % 4 ? mutate_json(bytes, size, capacity, seed) : 0;
    return changed ? changed : LLVMFuzzerMutate(bytes, size, capacity);
}
