#include <math.h>

#include "common/files.h"
#include "engine/text/text.h"
#include "tests/support/support.h"

// Probabilities of 1/8, 4/8 and 3/8, far from zero so that a plain exp would overflow.
static const float LOGITS[] = {100, 100 + 1.3862944F, 100 + 1.0986123F};

static void sampling_follows_the_probabilities(void **state) {
    (void)state;
    assert_int_equal(sample_token(LOGITS, 3, 0, 0.99), 1);
    assert_int_equal(sample_token(LOGITS, 3, 1, 0.124), 0);
    assert_int_equal(sample_token(LOGITS, 3, 1, 0.126), 1);
    assert_int_equal(sample_token(LOGITS, 3, 1, 0.626), 2);
    // At half the temperature the weights are squared: 1, 16 and 9.
    assert_int_equal(sample_token(LOGITS, 3, 0.5, 0.99 / 26), 0);
    assert_int_equal(sample_token(LOGITS, 3, 0.5, 16.9 / 26), 1);
    assert_int_equal(sample_token(LOGITS, 3, 0.5, 17.1 / 26), 2);
    assert_int_equal(sample_token(LOGITS, 3, 1e-300, 0), 1);
}

static void logits_that_are_not_finite_yield_no_answer(void **state) {
    (void)state;
    assert_int_equal(sample_token((float[]){1, NAN}, 2, 0, 0), -1);
    assert_true(isnan(log_probability((float[]){1, INFINITY}, 2, 0)));
}

static void perplexity_is_the_exponential_of_the_mean_loss(void **state) {
    (void)state;
    double first = -log_probability(LOGITS, 3, 0), second = -log_probability(LOGITS, 3, 1);
    struct perplexity sums = {2, first + second, first * first + second * second};
    assert_float_equal(perplexity_value(&sums), 4, 1e-4);
    assert_float_equal(perplexity_standard_error(&sums), 4 * M_LN2, 1e-4);
}

static void an_output_appears_whole_or_not_at_all(void **state) {
    (void)state;
    const char *path = scratch_text("output", "old");
    struct output_file file;
    struct error error;
    for (int complete = 0; complete <= 1; complete++) {
        assert_true(output_file_open(&file, path, NULL, &error));
        fputs("new", file.stream);
        assert_int_equal(output_file_close(&file, complete, &error), complete);
        assert_string_equal(file_contents(path, NULL), complete ? "new" : "old");
    }
    assert_false(output_file_open(&file, path, &(struct output_kind){"an old one", .mark = "old"}, &error));
    assert_contains(error.message, "is not an old one");
    assert_false(output_file_open(&file, scratch_path("absent/output"), NULL, &error));
    assert_contains(error.message, "No such file");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sampling_follows_the_probabilities),
        cmocka_unit_test(logits_that_are_not_finite_yield_no_answer),
        cmocka_unit_test(perplexity_is_the_exponential_of_the_mean_loss),
        cmocka_unit_test(an_output_appears_whole_or_not_at_all),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
