#include "kernels/select/isas.h"
#include "tests/kernels/harness.h"

static struct error error;

static const char *parsed(const char *text) {
    struct isa_choices choices = {{{.name = "dot", .words = {"fp32", "bf16"}},
                                   {.name = "wide", .words = {"off", "on"}, .lacks_second = true},
                                   {.name = "q4_k", .value = 8},
                                   {.name = "q6_k", .value = NEVER}},
                                  4};
    char printed[100];
    if (!choices_parse(&choices, "isa", text, &error)) return NULL;
    choices_print(&choices, "isa", printed, sizeof printed);
    return kept_text("%s", printed);
}

static void a_name_fixes_the_choices_that_it_lists(void **state) {
    (void)state;
    assert_string_equal(parsed(""), "isa:dot=fp32:wide=off:q4_k=8:q6_k=never");
    assert_string_equal(parsed(":q6_k=12:dot=bf16"), "isa:dot=bf16:wide=off:q4_k=8:q6_k=12");
    assert_string_equal(parsed(":all=3:q4_k=never"), "isa:dot=fp32:wide=off:q4_k=never:q6_k=3");
}

static void bad_choices_are_named(void **state) {
    (void)state;
    static const char *const cases[][2] = {{":", "no choice ''"},
                                           {":q4=1", "no choice 'q4'"},
                                           {":dot", "fp32 or bf16, not ''"},
                                           {":dot=bf", "not 'bf'"},
                                           {":q4_k=0", "not '0'"},
                                           {":q4_k=8x", "not '8x'"},
                                           {":all=", "a count from 1"},
                                           {":q4_k=99999999999", "a count from 1"}};
    for (int index = 0; index < COUNT_OF(cases); index++) {
        assert_null(parsed(cases[index][0]));
        assert_int_equal(error.status, STATUS_BAD_INPUT);
        assert_contains(error.message, cases[index][1]);
    }
    assert_null(parsed(":wide=on"));
    assert_int_equal(error.status, STATUS_UNABLE);
}

// This also tunes every ISA that the CPU has.
static void a_recorded_variant_selects_the_same_table(void **state) {
    (void)state;
    for (int isa = 0; kernels_isa_at(isa); isa++) {
        const struct kernels *kernels = if_runnable(kernels_isa_at(isa));
        if (!kernels) continue;
        assert_null(strchr(kernels->variant, '-')); // none is UNDECIDED
        assert_ptr_equal(kernels_select(kernels->variant, &error), kernels);
        assert_ptr_equal(kernels_select(kernels_isa_at(isa), &error), kernels);
    }
}

static void a_table_never_changes_under_its_holder(void **state) {
    (void)state;
    const struct kernels *first = if_runnable("avx512:dot=fp32");
    if (!first || !if_runnable("avx512:dot=bf16")) {
        skip();
        return;
    }
    assert_int_equal(first->bf16_arithmetic, ARITHMETIC_FP32);
    assert_string_equal(first->variant, "avx512:dot=fp32");
    if (!if_runnable("amx")) return;
    assert_null(kernels_select("amx:all=77", &error));
    assert_contains(error.message, "another variant");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_name_fixes_the_choices_that_it_lists),
        cmocka_unit_test(bad_choices_are_named),
        cmocka_unit_test(a_recorded_variant_selects_the_same_table),
        cmocka_unit_test(a_table_never_changes_under_its_holder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
