#include "common/figure.h"

// clang-format off
SCHEMA(figure,
    FIELD(figure, value, ALWAYS),
    FIELD_ENUM(figure, source, source_names, REQUIRED),
    FIELD(figure, method, OPTIONAL),
    FIELD(figure, reason, OPTIONAL),
    FIELD(figure, remedy, OPTIONAL),
    FIELD(figure, low, KEEPS_ZERO),
    FIELD(figure, high, KEEPS_ZERO));

#define ESTIMATE_FIELDS(samples_traits) \
    FIELD(estimate, median, ALWAYS), \
    FIELD(estimate, low, ALWAYS), \
    FIELD(estimate, high, ALWAYS), \
    FIELD_VALUES(estimate, samples, samples_traits), \
    FIELD_ENUM(estimate, source, source_names, REQUIRED), \
    FIELD(estimate, coverage, OR_ZERO)
// clang-format on

SCHEMA(estimate, ESTIMATE_FIELDS(OPTIONAL));
SCHEMA_AS(sampled_estimate, estimate, (), ESTIMATE_FIELDS(ALWAYS));

struct figure figure_of(double value, enum source source, const char *method) {
    if (isfinite(value)) return (struct figure){value, source, method, "", "", NAN, NAN};
    return (struct figure){NAN, SOURCE_UNAVAILABLE, "", method, "", NAN, NAN};
}

struct estimate estimate_of(double median, double low, double high, enum source source) {
    return isfinite(median) ? (struct estimate){median, low, high, .source = source} : UNKNOWN_ESTIMATE;
}

struct estimate estimate_scaled(struct estimate estimate, double factor) {
    return estimate_of(estimate.median * factor, estimate.low * factor, estimate.high * factor,
                       estimate.source);
}

struct estimate estimate_inverse(struct estimate estimate) {
    return estimate_of(1 / estimate.median, 1 / estimate.high, 1 / estimate.low, estimate.source);
}

struct estimate estimate_sum(struct estimate one, struct estimate other) {
    return estimate_of(one.median + other.median, one.low + other.low, one.high + other.high,
                       source_weaker(one.source, other.source));
}
