// The gate's statistics, against known values and on simulated noise. Every stream of numbers is seeded.
#include "analysis/regression/regression.h"
#include "results/statistics/statistics.h"
#include "tests/support/support.h"

enum { CASES = 20, MOST_ROUNDS = 40 };
static const struct change_rule RULE = {0.01, 0.03, CASES};
static uint64_t draws;

static double uniform(void) { return random_fraction(random_at(8, draws++)); }

static double normal(void) {
    double radius = sqrt(-2 * log1p(-uniform()));
    return radius * cos(2 * M_PI * uniform());
}

static int restart(void **state) {
    (void)state;
    draws = 0;
    return 0;
}

static void student_quantiles_match_the_tables(void **state) {
    (void)state;
    assert_near(student_quantile(0.025, 1), 12.7062, 1e-4);
    assert_near(student_quantile(0.025, 5), 2.5706, 1e-4);
    assert_near(student_quantile(0.25, 10), 0.6998, 1e-4);
    assert_near(student_quantile(0.0005, 3), 12.924, 1e-4);
    assert_near(student_quantile(0.001, 30), 3.3852, 1e-4);
    assert_near(student_quantile(0.025, 1e6), 1.95996, 1e-4);
    assert_near(student_quantile(1e-4, 1e6), 3.71902, 1e-4);
}

// Without its ends the sample is 1, 2, 3 and 4%. Winsorised it is 1, 1, 2, 3, 4, 4, whose squares about their
// mean add up to 9.5. Student's t for 3 degrees is 3.1824.
static void the_interval_matches_one_worked_by_hand(void **state) {
    (void)state;
    double values[] = {0.03, -0.5, 0.01, 0.04, 0.9, 0.02}, side = 3.1824 * 0.01 * sqrt(9.5 / (4 * 3));
    struct change change = rounds_change((struct samples){COUNT_OF(values), .values = values}, RULE);
    assert_near(change.estimate, 0.025, 1e-9);
    assert_near(change.low, 0.025 - side, 1e-3);
    assert_near(change.high, 0.025 + side, 1e-4);
    assert_int_equal(change.verdict, CASE_INCONCLUSIVE);
    assert_int_equal(rounds_change((struct samples){3, .values = (double[]){-0.4, -0.5, -0.6}}, RULE).verdict,
                     CASE_INCONCLUSIVE);
    assert_int_equal(rounds_change((struct samples){2, .values = (double[]){0.5, 0.5}}, RULE).verdict,
                     CASE_INCONCLUSIVE);
}

// The machine slows by half as the round goes on, and a fifth of the samples take up to ten times as long.
static void pairs_cancel_drift_and_outliers(void **state) {
    (void)state;
    enum { PAIRS = 200 };
    double times[2][PAIRS];
    for (int pair = 0; pair < PAIRS; pair++)
        for (int turn = 0, side = uniform() < 0.5; turn < 2; turn++, side = !side) {
            times[side][pair] = (1 + 0.25 * (2 * pair + turn) / PAIRS) * exp(0.03 * side + 0.01 * normal());
            if (uniform() < 0.2) times[side][pair] *= 1 + 9 * uniform();
        }
    assert_near(pairs_change((struct samples){PAIRS, .values = times[0]},
                             (struct samples){PAIRS, .values = times[1]}),
                0.03, 0.15);
}

struct world {
    double change, noise, outlier_rate;
};

// As the gate samples one case; returns the rounds that it took.
static int simulate(struct world world, struct change *change) {
    double values[MOST_ROUNDS];
    struct samples rounds = {.values = values};
    do {
        values[rounds.count] = world.change + world.noise * normal();
        if (uniform() < world.outlier_rate) values[rounds.count] += 0.3 * normal();
    } while (++rounds.count < MOST_ROUNDS && !rounds_settle(rounds, RULE));
    *change = rounds_change(rounds, RULE);
    return rounds.count;
}

static int count_verdicts(struct world world, enum case_verdict verdict, int trials) {
    int count = 0;
    for (int trial = 0; trial < trials; trial++) {
        struct change change;
        simulate(world, &change);
        count += change.verdict == verdict;
    }
    return count;
}

// At the margin itself, 40 gates of 20 cases may raise 2.
static void false_alarms_are_rare_over_all_cases_and_looks(void **state) {
    (void)state;
    assert_in_range(count_verdicts((struct world){0.01, 0.02, 0.05}, CASE_SLOWER, 40 * CASES), 0, 2);
    assert_int_equal(count_verdicts((struct world){0, 0.005, 0.1}, CASE_SAME, 100), 100);
}

static void three_percent_is_caught_among_outliers(void **state) {
    (void)state;
    assert_in_range(count_verdicts((struct world){0.03, 0.01, 0.1}, CASE_SLOWER, 100), 97, 100);
    assert_in_range(count_verdicts((struct world){-0.03, 0.005, 0.1}, CASE_FASTER, 100), 97, 100);
    // Where noise hides it, it is left open and not called the same.
    assert_in_range(count_verdicts((struct world){0.03, 0.08, 0}, CASE_SAME, 300), 0, 15);
}

static void sampling_goes_on_only_where_the_answer_is_open(void **state) {
    (void)state;
    struct change change;
    assert_int_equal(simulate((struct world){0, 0.001, 0}, &change), 6);
    assert_int_equal(simulate((struct world){0.2, 0.001, 0}, &change), 6);
    assert_int_equal(simulate((struct world){0.02, 0.2, 0}, &change), MOST_ROUNDS);
}

static void the_detectable_change_is_caught_nineteen_times_in_twenty(void **state) {
    (void)state;
    enum { TRIALS = 400 };
    double values[MOST_ROUNDS], detectable = 0;
    struct samples rounds = {MOST_ROUNDS, .values = values};
    int caught = 0;
    for (int trial = 0; trial < 2 * TRIALS; trial++) {
        for (int round = 0; round < MOST_ROUNDS; round++)
            values[round] = (trial < TRIALS ? 0 : detectable) + 0.03 * normal();
        struct change change = rounds_change(rounds, RULE);
        if (trial < TRIALS)
            detectable += change.detectable / TRIALS;
        else
            caught += change.verdict == CASE_SLOWER;
    }
    assert_in_range(caught, 0.89 * TRIALS, 0.98 * TRIALS);
}

static void stored_times_get_the_noise_between_runs(void **state) {
    (void)state;
    struct change_rule rule = {0.01, 0.1, 1};
    struct estimate base = {1, 1, .high = 1}, head = {1.04, 1.04, .high = 1.04};
    assert_int_equal(estimates_change(base, head, 0.001, rule).verdict, CASE_SLOWER);
    struct change change = estimates_change(base, head, 0.02, rule);
    assert_int_equal(change.verdict, CASE_SAME);
    assert_near(change.high - change.estimate, 1.96 * 0.02 * M_SQRT2, 1e-3);
    assert_int_equal(estimates_change((struct estimate){1, 0.8, .high = 1.25}, head, 0.02, rule).verdict,
                     CASE_INCONCLUSIVE);
}

static void change_points_are_steps_and_not_spikes(void **state) {
    (void)state;
    enum { POINTS = 30 };
    double values[POINTS];
    bool starts[POINTS];
    int marked_flat = 0, found_exactly = 0;
    for (int trial = 0; trial < 200; trial++) {
        bool steps = trial % 2, is_exact = true;
        for (int at = 0; at < POINTS; at++)
            values[at] = exp(0.01 * normal() + (steps && at >= 10 && at < 22 ? 0.1 : 0) +
                             (at == 4 || at == 29 ? 0.4 : 0));
        change_points_find((struct samples){POINTS, .values = values}, CASES, starts);
        for (int at = 0; at < POINTS; at++) is_exact &= starts[at] == (steps && (at == 10 || at == 22));
        marked_flat += !steps && !is_exact;
        found_exactly += steps && is_exact;
    }
    assert_in_range(marked_flat, 0, 1);
    assert_in_range(found_exactly, 95, 100);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(student_quantiles_match_the_tables),
        cmocka_unit_test(the_interval_matches_one_worked_by_hand),
        cmocka_unit_test_setup(pairs_cancel_drift_and_outliers, restart),
        cmocka_unit_test_setup(false_alarms_are_rare_over_all_cases_and_looks, restart),
        cmocka_unit_test_setup(three_percent_is_caught_among_outliers, restart),
        cmocka_unit_test_setup(sampling_goes_on_only_where_the_answer_is_open, restart),
        cmocka_unit_test_setup(the_detectable_change_is_caught_nineteen_times_in_twenty, restart),
        cmocka_unit_test(stored_times_get_the_noise_between_runs),
        cmocka_unit_test_setup(change_points_are_steps_and_not_spikes, restart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
