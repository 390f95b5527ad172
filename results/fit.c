#include "results/fit.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/memory.h"
#include "results/least_squares.h"

// How far a run lies from the best model of it, as a logarithm: for other people's machines, and a probed
// one.
static const double PUBLISHED_NOISE = 0.15, PROBED_NOISE = 0.04;

// A parameter that ends this near its prior met no evidence, and is not listed.
static const double UNMOVED = 1e-9;

// An interval needs the errors of this many groups; with fewer, it takes those of every published class.
enum { LEAST_GROUPS = 3 };

static bool same_group(const struct observation *one, const struct observation *other) {
    return strcmp(one->group, other->group) == 0;
}

// Runs on one machine are not independent, so n of them weigh as the square root of n.
static void weigh(struct observations all) {
    for (struct observation *one = all.values; one < all.values + all.count; one++) {
        int alike = 0;
        for (const struct observation *other = all.values; other < all.values + all.count; other++)
            alike += same_group(one, other) && one->query.engine == other->query.engine &&
                     one->query.phase == other->query.phase;
        one->scene = scene_make(&one->demand, &one->hardware, one->query);
        one->weight = 1 / sqrt(alike);
    }
}

static double log_error(const void *observations, int index, const double *logarithms) {
    const struct observation *observation = (const struct observation *)observations + index;
    double parameters[PARAMETER_COUNT];
    for (int parameter = 0; parameter < PARAMETER_COUNT; parameter++)
        parameters[parameter] = exp(logarithms[parameter]);
    return log(observation->demand.tokens / scene_time(&observation->scene, parameters).seconds /
               observation->tok_s);
}

static bool is_fitted_for(const struct observation *observation, int profile) {
    return scene_profile(&observation->scene) == profile && !observation->is_check;
}

// `left_out` may be NULL. The minimum does not depend on where `logarithms` start.
static void solve(struct observations all, int profile, const struct observation *left_out,
                  double *logarithms) {
    double priors[PARAMETER_COUNT], doubts[PARAMETER_COUNT], limits[PARAMETER_COUNT];
    for (int parameter = 0; parameter < PARAMETER_COUNT; parameter++) {
        priors[parameter] = log(parameter_traits[parameter].priors[profile]);
        doubts[parameter] = parameter_traits[parameter].doubt;
        limits[parameter] = log(parameter_traits[parameter].most);
    }
    double *weights = allocate(all.count, sizeof *weights), noise = PROBED_NOISE;
    for (int index = 0; index < all.count; index++) {
        const struct observation *observation = &all.values[index];
        if (!is_fitted_for(observation, profile)) continue;
        if (!observation->hardware.probe) noise = PUBLISHED_NOISE;
        if (!left_out || !same_group(observation, left_out)) weights[index] = observation->weight;
    }
    least_squares_solve(&(struct least_squares){PARAMETER_COUNT, all.count, priors, doubts, limits, weights,
                                                noise, log_error, all.values},
                        logarithms);
    free(weights);
}

static json_t *rounded(double value) {
    char text[32];
    snprintf(text, sizeof text, "%.3g", value);
    return json_real(strtod(text, NULL));
}

// Sets the error of each of the profile's fitted observations.
static void cross_validate(struct observations all, int profile, const double *start) {
    for (int index = 0; index < all.count; index++) {
        if (!is_fitted_for(&all.values[index], profile) || !isnan(all.values[index].error)) continue;
        double logarithms[PARAMETER_COUNT];
        memcpy(logarithms, start, sizeof logarithms);
        solve(all, profile, &all.values[index], logarithms);
        for (int other = index; other < all.count; other++)
            if (is_fitted_for(&all.values[other], profile) &&
                same_group(&all.values[other], &all.values[index]))
                all.values[other].error = log_error(all.values, other, logarithms);
    }
}

// NULL for a profile without observations.
static json_t *fit_profile(struct observations all, int profile) {
    json_t *ranges = json_pack("{s{} s{}}", phase_names[PHASE_PREFILL], phase_names[PHASE_DECODE]);
    int count = 0;
    for (int index = 0; index < all.count; index++)
        if (is_fitted_for(&all.values[index], profile)) {
            range_include(field_at(ranges, phase_names[all.values[index].query.phase]),
                          &all.values[index].scene);
            count++;
        }
    if (!count) {
        json_decref(ranges);
        return NULL;
    }
    double logarithms[PARAMETER_COUNT];
    for (int parameter = 0; parameter < PARAMETER_COUNT; parameter++)
        logarithms[parameter] = log(parameter_traits[parameter].priors[profile]);
    solve(all, profile, NULL, logarithms);
    cross_validate(all, profile, logarithms);
    json_t *parameters = json_object();
    for (int parameter = 0; parameter < PARAMETER_COUNT; parameter++)
        if (fabs(logarithms[parameter] - log(parameter_traits[parameter].priors[profile])) > UNMOVED)
            json_object_set_new(parameters, parameter_traits[parameter].name,
                                rounded(exp(logarithms[parameter])));
    return json_pack("{si so so}", "speeds", count, "parameters", parameters, "ranges", ranges);
}

// Runs fall short of a prediction further than they exceed it, so each side is half a normal distribution of
// its own. NAN where there are too few groups. CLASS_COUNT is every class but the probed ones, and `left_out`
// may be NULL.
static struct spread spread_among(struct observations all, enum phase phase, enum error_class class,
                                  const struct observation *left_out) {
    static const double DEVIATIONS = 1.645; // that hold PREDICTION_COVERAGE
    json_t *groups = json_object();
    double total = 0, squares[2] = {0};
    for (const struct observation *one = all.values; one < all.values + all.count; one++) {
        enum error_class own = error_class_of(&one->scene);
        if (one->is_check || one->query.phase != phase || (left_out && same_group(one, left_out)) ||
            (class == CLASS_COUNT ? own >= CLASS_PROBED : own != class))
            continue;
        json_object_set_new_nocheck(groups, one->group, json_true());
        squares[one->error < 0] += one->weight * one->error * one->error;
        total += one->weight;
    }
    double count = (double)json_object_size(groups);
    json_decref(groups);
    if (count < LEAST_GROUPS)
        return class < CLASS_PROBED ? spread_among(all, phase, CLASS_COUNT, left_out) : (struct spread) {
            NAN, NAN
        };
    // Few groups say little about a side, so each is widened by one group's worth of both.
    double both = (squares[0] + squares[1]) / count;
    return (struct spread){DEVIATIONS * sqrt((2 * squares[0] + both) / total),
                           DEVIATIONS * sqrt((2 * squares[1] + both) / total)};
}

static void predict_checks(struct observations all, const json_t *fitted) {
    for (struct observation *one = all.values; one < all.values + all.count; one++) {
        if (!one->is_check) continue;
        struct prediction prediction = prediction_make(&one->demand, &one->hardware, one->query, fitted);
        one->error = log(prediction.tok_s / one->tok_s);
        one->spread =
            (struct spread){log(prediction.tok_s / prediction.low), log(prediction.high / prediction.tok_s)};
    }
}

json_t *fit_observations(struct observations all, const json_t *earlier) {
    json_t *fitted = json_deep_copy(earlier);
    weigh(all);
    for (int index = 0; index < all.count; index++) all.values[index].error = NAN;
    for (int profile = 0; profile < PROFILE_COUNT; profile++) {
        json_t *entry = fit_profile(all, profile);
        if (entry) json_object_set_new(field_at(fitted, "engines"), profile_name(profile), entry);
    }
    for (int phase = 0; phase < PHASE_COUNT; phase++)
        for (int class = 0; class < CLASS_COUNT; class ++) {
            struct spread spread = spread_among(all, phase, class, NULL);
            if (spread.below > 0)
                json_object_set_new(
                    field_at(field_at(fitted, "spreads"), phase_names[phase]), error_class_names[class],
                    json_pack("{so so}", "below", rounded(spread.below), "above", rounded(spread.above)));
        }
    for (struct observation *one = all.values; one < all.values + all.count; one++)
        one->spread = spread_among(all, one->query.phase, error_class_of(&one->scene), one);
    predict_checks(all, fitted);
    return fitted;
}
