// What tokens cost, from a machine's price, power and speed.
#include "analysis/advice/internal.h"

static const double SECONDS_AN_HOUR = 3600, MILLION = 1e6;

struct batch_job job_at_depth(int depth) {
    return (struct batch_job){0, depth + DEFAULT_PROMPT_TOKENS, DEFAULT_NEW_TOKENS, depth};
}

struct point job_point(struct batch_job job, enum phase phase) {
    if (phase == PHASE_PREFILL)
        return (struct point){phase, job.input - job.prefix, .depth = job.prefix, .parallel = 1};
    return (struct point){phase, job.output, .depth = job.requests ? job.input : job.prefix, .parallel = 1};
}

// A figure that the user gave is taken as a fact: only an estimate of ours weakens what rests on it.
static enum source source_given(bool is_modelled) { return is_modelled ? SOURCE_MODELLED : SOURCE_DERIVED; }

static bool is_power_modelled(const struct candidate *candidate) {
    return candidate->watts[PHASE_PREFILL].source == SOURCE_MODELLED ||
           candidate->watts[PHASE_DECODE].source == SOURCE_MODELLED;
}

// An hour of work also pays for its share of the idle ones. A rent includes the electricity.
static struct figure dollars_an_hour(const struct candidate *candidate, enum phase phase,
                                     const struct assumption *assumed) {
    double hours_paid = 1 / assumed[ASSUMED_UTILISATION].value, tariff = assumed[ASSUMED_ELECTRICITY].value;
    if (candidate->basis == BASIS_RENT)
        return figure_of(candidate->hourly.value * hours_paid, SOURCE_DERIVED, "the rent");
    double kwh =
        candidate->watts[phase].value / 1000 * (1 + assumed[ASSUMED_IDLE_POWER].value * (hours_paid - 1));
    double dollars = candidate->price.value / (assumed[ASSUMED_LIFETIME].value * HOURS_A_YEAR) * hours_paid +
                     (tariff ? kwh * tariff : 0);
    return figure_of(dollars,
                     source_given(candidate->price.source == SOURCE_MODELLED || is_power_modelled(candidate)),
                     isnan(dollars) ? "needs a price and the power, or an hourly rate"
                                    : "the price over the lifetime, and electricity");
}

static struct estimate times(struct estimate estimate, double factor, enum source factor_source) {
    estimate.source = source_weaker(estimate.source, factor_source);
    return estimate_scaled(estimate, factor);
}

void candidate_cost(struct candidate *candidate, struct batch_job job,
                    const struct assumptions *assumptions) {
    struct estimate seconds = {0}, dollars = {0}, joules = {0}; // of the whole job
    double all_tokens = 0;
    for (int phase = 0; phase < PHASE_COUNT; phase++) {
        struct figure rate = dollars_an_hour(candidate, phase, assumptions->of);
        struct estimate token_seconds =
            times(estimate_inverse(candidate->speeds[phase].tok_s), 1, SOURCE_DERIVED);
        struct estimate token_dollars = times(token_seconds, rate.value / SECONDS_AN_HOUR, rate.source);
        struct estimate token_joules =
            times(token_seconds, candidate->watts[phase].value, source_given(is_power_modelled(candidate)));
        candidate->dollars_per_million[phase] = estimate_scaled(token_dollars, MILLION);
        candidate->joules_per_million[phase] = estimate_scaled(token_joules, MILLION);

        double tokens = fmax(job.requests, 1) * job_point(job, phase).tokens;
        if (phase == PHASE_PREFILL) {
            candidate->first_token_seconds = estimate_scaled(token_seconds, job_point(job, phase).tokens);
            tokens += job.requests ? job.prefix : 0;
        } else {
            candidate->dollars_per_hour = rate;
        }
        seconds = estimate_sum(seconds, estimate_scaled(token_seconds, tokens));
        dollars = estimate_sum(dollars, estimate_scaled(token_dollars, tokens));
        joules = estimate_sum(joules, estimate_scaled(token_joules, tokens));
        all_tokens += tokens;
    }
    candidate->dollars_per_million_tokens = estimate_scaled(dollars, MILLION / all_tokens);
    if (!job.requests) return;
    candidate->job_hours = estimate_scaled(seconds, 1 / SECONDS_AN_HOUR);
    candidate->job_dollars = dollars;
    candidate->job_kwh = estimate_scaled(joules, 1e-3 / SECONDS_AN_HOUR);
}
