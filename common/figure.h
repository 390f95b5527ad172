// Numbers that say where they came from.
#pragma once

#include "common/schema.h"

// From the strongest to the weakest. SOURCE_NONE is a figure that is not there at all.
enum source {
    SOURCE_NONE,
    SOURCE_MEASURED,    // a clock or a hardware counter
    SOURCE_DERIVED,     // counted, or worked out from measurements
    SOURCE_PUBLISHED,   // somebody else's figure, or the user's
    SOURCE_MODELLED,    // a simulation or an extrapolation
    SOURCE_UNAVAILABLE, // the value is NAN
    SOURCE_COUNT,
};

static const char *const source_names[SOURCE_COUNT] = {NULL,        "measured", "derived",
                                                       "published", "modelled", "unavailable"};

// A result is as weak as the weakest thing that it was computed from.
static inline enum source source_weaker(enum source one, enum source other) { return MAX(one, other); }

struct figure {
    double value;
    enum source source;
    const char *method;          // how it was found
    const char *reason, *remedy; // why it is unavailable, and what would give it
    double low, high;            // NAN where it has no range
};

// A value that is not finite is unavailable, with `method` as the reason.
struct figure figure_of(double value, enum source source, const char *method);

// Positive, and in the order they were taken.
struct samples {
    LIST_OF(double);
};

struct estimate {
    double median, low, high;
    enum source source;
    struct samples samples;
    double coverage; // of the range, where that is not 95%
};

static const struct estimate UNKNOWN_ESTIMATE = {NAN, NAN, NAN, .source = SOURCE_UNAVAILABLE};

// These carry the source along and drop the samples. A median that is not finite is unavailable.
struct estimate estimate_of(double median, double low, double high, enum source source);
struct estimate estimate_scaled(struct estimate estimate, double factor);
struct estimate estimate_inverse(struct estimate estimate);
// Ends are added to ends, as for errors that go together. That never understates the range.
struct estimate estimate_sum(struct estimate one, struct estimate other);

static inline bool estimates_overlap(struct estimate one, struct estimate other) {
    return !(one.low > other.high || one.high < other.low);
}

// A sampled_estimate is an estimate that always lists its samples.
extern const struct schema figure_schema, estimate_schema, sampled_estimate_schema;
