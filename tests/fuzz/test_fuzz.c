// Each target on its seeds, and on seeded changes to them. With sanitizers this finds most of what a fuzzer
// would.
#include <glob.h>
#include <stdlib.h>

#include "common/memory.h"
#include "tests/fuzz/targets.h"
#include "tests/support/support.h"

enum { TRIALS = 200, MOST_CHANGES = 3, SPARE_BYTES = 4096 };

static bool run_changed(const struct fuzz_target *target, const char *path, uint64_t trial) {
    size_t size = 0;
    const char *seed = file_contents(path, &size);
    size_t capacity = size + SPARE_BYTES;
    uint8_t *bytes = memcpy(allocate(capacity, 1), seed, size);
    for (uint64_t change = 0; change <= trial % MOST_CHANGES; change++) {
        uint64_t choice = random_at(trial, change);
        size_t changed = target->takes_json && trial % 4 ? mutate_json(bytes, size, capacity, choice) : 0;
        size = changed ? changed : mutate_bytes(bytes, size, capacity, choice);
    }
    bytes = reallocate(bytes, size, 1);
    bool accepted = fuzz_run(target, bytes, size);
    free(bytes);
    return accepted;
}

// A seed named "refused-..." once got past its parser or crashed it.
static void changed_input_is_read_or_refused(void **state) {
    const struct fuzz_target *target = *state;
    glob_t seeds;
    assert_int_equal(glob(kept_text("tests/fuzz/seeds/%s/*", target->name), 0, NULL, &seeds), 0);
    for (size_t index = 0, size = 0; index < seeds.gl_pathc; index++) {
        const char *path = seeds.gl_pathv[index], *bytes = file_contents(path, &size);
        if (fuzz_run(target, (const uint8_t *)bytes, size) == (strstr(path, "/refused-") != NULL))
            fail_msg("%s got the wrong answer", path);
    }
    const char *asked = getenv("TRIALS");
    int accepted = 0, trials = asked ? (int)strtol(asked, NULL, 10) : TRIALS;
    for (int trial = 0; seeds.gl_pathc && trial < trials; trial++)
        accepted += run_changed(target, seeds.gl_pathv[random_at(0, trial) % seeds.gl_pathc], trial);
    assert_in_range(accepted, 1, trials - 1);
    globfree(&seeds);
}

// TRIALS=5000 test_fuzz record   runs one target for longer.
int main(int argc, char **argv) {
    if (argc > 1) cmocka_set_test_filter(argv[1]);
    struct CMUnitTest tests[16];
    size_t count = 0;
    for (const struct fuzz_target *target = fuzz_targets; target->name; target++)
        tests[count++] = (struct CMUnitTest){target->name, changed_input_is_read_or_refused,
                                             .initial_state = (void *)target};
    return _cmocka_run_group_tests("fuzz", tests, count, NULL, NULL);
}
