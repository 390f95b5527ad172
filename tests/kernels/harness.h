// What the kernel suites share: guarded buffers, and running a test on each ISA.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include "engine/model/model.h"
#include "kernels/kernels.h"
#include "tests/support/support.h"

static struct {
    void *start;
    size_t size;
} mappings[64];
static int mapping_count;

// Zeroed, and followed directly by a page that faults. Lives until release_guarded.
static inline void *guarded(size_t bytes) {
    size_t page = sysconf(_SC_PAGESIZE), size = round_up((int64_t)bytes, (int64_t)page) + page;
    uint8_t *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_int_equal(mprotect(start + size - page, page, PROT_NONE), 0);
    mappings[mapping_count].start = start;
    mappings[mapping_count++].size = size;
    return start + size - page - bytes;
}

static inline void release_guarded(void) {
    for (; mapping_count > 0; mapping_count--)
        munmap(mappings[mapping_count - 1].start, mappings[mapping_count - 1].size);
}

// For scratch, which in use holds whatever came before. As a float of any size this is NaN.
static inline void *guarded_stale(size_t bytes) { return memset(guarded(bytes), 0xff, bytes); }

static inline float *guarded_normal(size_t count, uint64_t seed) {
    float *values = guarded(count * sizeof *values);
    for (size_t index = 0; index < count; index++) values[index] = random_normal(seed, index);
    return values;
}

static inline const struct kernels *reference(void) { return kernels_select("scalar", &(struct error){0}); }

// NULL, after saying what it lacks, where this machine cannot run the table. Any other refusal fails the
// test.
static inline const struct kernels *if_runnable(const char *isa) {
    struct error error;
    const struct kernels *kernels = kernels_select(isa, &error);
    if (!kernels && error.status != STATUS_UNABLE) fail_msg("%s", error.message);
    if (!kernels) print_message("Not tested: %s\n", error.message);
    return kernels;
}

// The table that a test's state names.
static inline const struct kernels *tested(void **state) {
    const struct kernels *kernels = if_runnable(*state);
    if (!kernels) skip();
    return kernels;
}

// Every value is within `tolerance` of the expected one, relative to their root mean square.
static inline void assert_close(const float *actual, const float *expected, size_t count, double tolerance,
                                const char *what) {
    double squares = 0;
    for (size_t index = 0; index < count; index++) squares += (double)expected[index] * expected[index];
    for (size_t index = 0; index < count; index++)
        if (!(fabsf(actual[index] - expected[index]) <= tolerance * sqrt(squares / (double)count)))
            fail_msg("%s: value %zu is %g, not %g", what, index, actual[index], expected[index]);
}

// Runs the tests once for each variant of each ISA from `first_isa` on.
static inline int run_on_each_isa(struct CMUnitTest *tests, int count, int first_isa) {
    int failures = 0;
    for (int isa = first_isa; kernels_variant_at(isa); isa++) {
        print_message("ISA %s\n", kernels_variant_at(isa));
        for (int index = 0; index < count; index++)
            tests[index].initial_state = (void *)kernels_variant_at(isa);
        failures += _cmocka_run_group_tests(kernels_variant_at(isa), tests, count, NULL, NULL);
    }
    return failures;
}
