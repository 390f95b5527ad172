// Which instruction sets this CPU gets. Under emulation, $EXPECTED_ISAS lists them, slowest first.
#include <stdlib.h>

#include "kernels/kernels.h"
#include "kernels/peaks.h"
#include "tests/support/support.h"

static const struct kernels *selected(const char *isa) { return kernels_select(isa, &(struct error){0}); }

static void the_default_is_the_last_that_the_cpu_can_run(void **state) {
    (void)state;
    const char *usable = NULL, *last = NULL, *expected = getenv("EXPECTED_ISAS");
    for (int index = 0; kernels_isa_at(index); index++) {
        if (!selected(kernels_isa_at(index))) continue;
        last = kernels_isa_at(index);
        usable = usable ? kept_text("%s %s", usable, last) : last;
    }
    assert_string_equal(selected(NULL)->isa, last);
    assert_string_equal(peaks_fastest().isa, last);
    if (expected) assert_string_equal(usable, expected);
}

static void an_isa_runs_or_is_refused_and_never_faults(void **state) {
    (void)state;
    static const char *const names[] = {"avx2", "avx512", "amx", "neon", "i8mm", "sve"};
    for (int index = 0; index < COUNT_OF(names); index++) {
        struct outcome outcome = MOEBENCH("logits", "-m", tiny_model(), "--layers", "1", "--tokens", "1-7",
                                          "-t", "1", "--isa", names[index], "--out", scratch_path("rows"));
        if (selected(names[index]))
            assert_succeeded(outcome);
        else
            assert_refused(outcome, 3, names[index]);
    }
}

static void every_usable_ceiling_loop_runs(void **state) {
    (void)state;
    for (int index = 0; peaks_at(index).isa; index++)
        for (int kind = 0; kind < ARITHMETIC_COUNT; kind++) {
            arithmetic_loop *loop = peaks_at(index).arithmetic[kind];
            bool is_x86 = !strncmp(peaks_at(index).isa, "avx", 3) || !strcmp(peaks_at(index).isa, "amx");
            bool is_optional = kind == ARITHMETIC_BF16 || (kind == ARITHMETIC_INT16 && !is_x86);
            assert_true(loop ? loop(3) > 0 : is_optional);
        }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_default_is_the_last_that_the_cpu_can_run),
        cmocka_unit_test(an_isa_runs_or_is_refused_and_never_faults),
        cmocka_unit_test(every_usable_ceiling_loop_runs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
