#include "results/statistics/statistics.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/memory.h"

static const double NORMAL_95 = 1.96, NORMAL_QUARTILE_DISTANCE = 1.349;
static const double LONE_SAMPLE_NOISE = 0.05; // assumed, since one sample shows none
static const double LEAST_DRIFT = 0.03;       // between the first and the last third

// Ranks alone give a 95% interval from six samples on. Student's t serves for fewer.
enum { RANKED_COUNT = 6 };

// The regularised incomplete beta function by its continued fraction, for x below about a / (a + b).
static double incomplete_beta(double a, double b, double x) {
    enum { TERMS = 40 };
    double fraction = 1;
    for (int m = TERMS; m >= 0; m--) {
        double even = (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2));
        double odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1));
        fraction = 1 + odd / (1 + even / fraction);
    }
    return exp(lgamma(a + b) - lgamma(a) - lgamma(b) + a * log(x) + b * log1p(-x)) / (a * fraction);
}

static double student_tail(double t, double degrees) {
    double x = degrees / (degrees + t * t);
    return x < (degrees + 2) / (degrees + 5) ? incomplete_beta(degrees / 2, 0.5, x) / 2
                                             : (1 - incomplete_beta(0.5, degrees / 2, 1 - x)) / 2;
}

double student_quantile(double tail, double degrees) {
    double low = 1e-6, high = 1e12;
    while (high > low * (1 + 1e-7)) {
        double middle = sqrt(low * high);
        *(student_tail(middle, degrees) > tail ? &low : &high) = middle;
    }
    return high;
}

static int compare_values(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

double samples_quantile(struct samples samples, double fraction) {
    if (samples.count == 0) return NAN;
    double *sorted = allocate(samples.count, sizeof *sorted);
    memcpy(sorted, samples.values, samples.count * sizeof *sorted);
    qsort(sorted, samples.count, sizeof *sorted, compare_values);
    double rank = fraction * (samples.count - 1);
    int below = (int)rank, above = MIN(below + 1, samples.count - 1);
    double value = sorted[below] + (rank - below) * (sorted[above] - sorted[below]);
    free(sorted);
    return value;
}

// How many samples may be left out at each end: the sign test's binomial tail stays within 2.5%.
static int outer_ranks(int count) {
    double tail = 0;
    for (int below = 0;; below++) {
        tail += exp(lgamma(count + 1) - lgamma(below + 1) - lgamma(count - below + 1) - count * M_LN2);
        if (tail > 0.025) return below - 1;
    }
}

static double log_deviation(struct samples samples) {
    double mean = 0, squares = 0;
    for (int index = 0; index < samples.count; index++) mean += log(samples.values[index]) / samples.count;
    for (int index = 0; index < samples.count; index++) squares += pow(log(samples.values[index]) - mean, 2);
    return sqrt(squares / (samples.count - 1));
}

struct estimate samples_estimate(struct samples samples, double unseen_noise, enum source source) {
    double median = samples_quantile(samples, 0.5);
    double down = NORMAL_95 * LONE_SAMPLE_NOISE, up = down; // as logarithms
    if (samples.count >= RANKED_COUNT) {
        double outer = (double)outer_ranks(samples.count) / (samples.count - 1);
        down = log(median / samples_quantile(samples, outer));
        up = log(samples_quantile(samples, 1 - outer) / median);
    } else if (samples.count > 1) {
        // The median of three to five normal samples scatters up to 1.2 times as far as their mean.
        double spread = samples.count > 2 ? 1.2 : 1;
        down = up = spread * student_quantile(0.025, samples.count - 1) * log_deviation(samples) /
                    sqrt(samples.count);
    }
    double unseen = NORMAL_95 * unseen_noise;
    return (struct estimate){median, median * exp(-hypot(down, unseen)), median * exp(hypot(up, unseen)),
                             .source = source, .samples = samples};
}

double samples_spread(struct samples samples) {
    return samples_quantile(samples, 0.75) / samples_quantile(samples, 0.25) - 1;
}

double samples_run_noise(struct samples samples, double least) {
    return hypot(least, log1p(samples_spread(samples)) / NORMAL_QUARTILE_DISTANCE);
}

double estimate_margin(struct estimate estimate) {
    return fmax(estimate.high - estimate.median, estimate.median - estimate.low) / estimate.median;
}

// The Mann-Kendall test. It cannot pass with fewer than five samples.
bool samples_drift(struct samples samples) {
    int count = samples.count, third = count / 3;
    if (third == 0) return false;
    double trend = 0;
    for (int later = 1; later < count; later++)
        for (int earlier = 0; earlier < later; earlier++)
            trend += compare_values(&samples.values[later], &samples.values[earlier]);
    double chance = sqrt(count * (count - 1.0) * (2.0 * count + 5) / 18);
    double first = samples_quantile((struct samples){third, .values = samples.values}, 0.5);
    double last = samples_quantile((struct samples){third, .values = samples.values + count - third}, 0.5);
    return fabs(trend) - 1 > NORMAL_95 * chance && fabs(log(last / first)) > LEAST_DRIFT;
}
