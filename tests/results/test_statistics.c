#include "results/statistics/statistics.h"
#include "tests/support/support.h"

#define SAMPLES(...)                                                                                         \
    ((struct samples){COUNT_OF(((double[]){__VA_ARGS__})), .values = (double[]){__VA_ARGS__}})

static double normal_at(uint64_t seed, uint64_t index) {
    double radius = sqrt(-2 * log(1 - random_fraction(random_at(seed, 2 * index))));
    return radius * cos(2 * M_PI * random_fraction(random_at(seed, 2 * index + 1)));
}

static void quantiles_interpolate(void **state) {
    (void)state;
    assert_near(samples_quantile(SAMPLES(4, 1, 3, 2), 0.5), 2.5, 1e-12);
    assert_near(samples_quantile(SAMPLES(10, 20), 0.99), 19.9, 1e-12);
    assert_near(samples_quantile(SAMPLES(7), 0.99), 7, 1e-12);
}

// For ten samples the sign test's interval runs from the second to the ninth.
static void an_outlier_moves_neither_median_nor_interval(void **state) {
    (void)state;
    struct estimate estimate =
        samples_estimate(SAMPLES(1, 102, 103, 104, 105, 106, 107, 108, 109, 110), 0, SOURCE_MEASURED);
    assert_near(estimate.median, 105.5, 1e-12);
    assert_near(estimate.low, 102, 1e-9);
    assert_near(estimate.high, 109, 1e-9);
}

// Each simulated run has an offset of its own, which its samples cannot show.
static double coverage(int count, double run_noise, double allowed_noise) {
    enum { RUNS = 4000 };
    int covered = 0;
    for (int run = 0; run < RUNS; run++) {
        double values[64], offset = run_noise * normal_at(run, 64);
        for (int index = 0; index < count; index++)
            values[index] = 100 * exp(offset + 0.02 * normal_at(run, index));
        struct estimate estimate =
            samples_estimate((struct samples){count, .values = values}, allowed_noise, SOURCE_MEASURED);
        covered += estimate.low <= 100 && 100 <= estimate.high;
    }
    return (double)covered / RUNS;
}

static void intervals_cover_the_truth(void **state) {
    (void)state;
    const int counts[] = {2, 3, 5, 6, 12, 50};
    for (int index = 0; index < COUNT_OF(counts); index++) {
        assert_in_range(1000 * coverage(counts[index], 0, 0), 930, 985);
        assert_in_range(1000 * coverage(counts[index], 0.02, 0.02), 930, 999);
    }
    assert_true(coverage(50, 0.02, 0) < 0.5);
}

static void scattered_samples_imply_scattered_runs(void **state) {
    (void)state;
    assert_near(samples_run_noise(SAMPLES(100, 100, 100, 100, 7), 0.02), 0.02, 1e-12);
    double values[4000];
    for (int index = 0; index < COUNT_OF(values); index++) values[index] = exp(0.04 * normal_at(1, index));
    assert_near(samples_run_noise((struct samples){COUNT_OF(values), .values = values}, 0.03), 0.05, 0.05);
}

static void drift_is_told_from_noise(void **state) {
    (void)state;
    assert_true(samples_drift(SAMPLES(100, 98, 97, 95, 93, 92)));
    assert_false(samples_drift(SAMPLES(100, 99.9, 99.8, 99.7, 99.6, 99.5)));
    assert_false(samples_drift(SAMPLES(100, 90, 104, 93, 101, 95)));
    assert_false(samples_drift(SAMPLES(100, 50)));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(quantiles_interpolate),
        cmocka_unit_test(an_outlier_moves_neither_median_nor_interval),
        cmocka_unit_test(intervals_cover_the_truth),
        cmocka_unit_test(scattered_samples_imply_scattered_runs),
        cmocka_unit_test(drift_is_told_from_noise),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
