// Advice in sentences.
#include "reports/advice/internal.h"
#include "reports/predict/predict.h"
#include "reports/run/run.h"

static const double NOTABLE_GAIN = 1.05;

// ---- The record's own prose

static const char *reason_text(const struct candidate *candidate) {
    static const char *const reasons[SHORTFALL_COUNT] = {
        [SHORTFALL_NONE] = "",
        [UNKNOWN_PREFILL] = "no probe, and no sound prefill run of this model, engine and depth",
        [UNKNOWN_DECODE] = "no probe, and no sound decode run of this model, engine and depth",
        [UNKNOWN_MEMORY] = "the size of its memory is not known",
        [UNKNOWN_PRICE] = "its price is not known",
        [UNKNOWN_POWER] = "its power is not known",
        [SLOW_DECODE] = "too slow in decode",
        [SLOW_FIRST_TOKEN] = "too slow to the first token",
        [SLOW_JOB] = "too slow for the deadline",
        [OVER_BUDGET] = "over the budget",
        [OVER_BUDGET_IN_RENT] = "over the budget in a lifetime's rent"};
    if (candidate->shortfall == LACKS_MEMORY)
        return kept_text("needs %.1f GiB of memory", candidate->needed_bytes / GIB);
    if (candidate->shortfall == UNKNOWN_PRICE && candidate->lacks_memory_price)
        return "the price of memory this fast is not known; give --memory-price";
    const char *certainty = candidate->standing == STANDING_LIKELY ? "may be "
                            : candidate->standing == STANDING_MISSES && !candidate->is_shortfall_sure
                                ? "probably "
                                : "";
    return kept_text("%s%s", certainty, reasons[candidate->shortfall]);
}

// Our own engine's warnings are of kernels that are new, or of its pages.
static void explain_speed(struct speed *speed) {
    if (!speed->contender) return;
    const struct engine_facts *engine = &speed->contender->engine;
    struct text_list said = {0};
    text_list_add_new(&said, "%s", objection_texts[speed->doubt]);
    if (speed->most_threads && speed->most_threads < speed->cores)
        text_list_add(&said, "at most %s tried, on %d cores", counted(speed->most_threads, "thread"),
                      speed->cores);
    if (speed->ran_slower_isa)
        text_list_add(&said, "it ran the %s kernels, and this CPU has faster ones", engine->isa);
    if (engine->server == SERVER_REMOTE)
        LIST_ADD(said, "it is a remote server's, whose CPU, GPU and other users could not be seen");
    if (speed->had_other_load) LIST_ADD(said, "other programs were busy when its run began (other_load)");
    if (!engine_is_ours(engine) && speed->doubt != OBJECTION_SLOW_BUILD)
        FOR_EACH (warning, engine->warnings) {
            size_t length = strlen(*warning);
            text_list_add(&said, "%.*s", (int)(length - (length && (*warning)[length - 1] == '.')), *warning);
        }
    speed->caution = text_list_join(said, "; ");
}

static void explain_candidate(struct candidate *candidate) {
    candidate->reason = reason_text(candidate);
    for (int phase = 0; phase < PHASE_COUNT; phase++) {
        explain_speed(&candidate->speeds[phase]);
        explain_speed(&candidate->headroom[phase]);
    }
}

void advice_explain(struct record *record) {
    FOR_EACH (candidate, record->advice->candidates) explain_candidate(candidate);
    FOR_EACH (model, record->advice->models) explain_candidate(model);
}

// ---- The question and the answer

const char *outlay_text(const struct candidate *candidate) {
    if (candidate->basis == BASIS_RENT) return kept_text("%s/h", price_text(candidate->hourly.value));
    return candidate->price.source == SOURCE_PUBLISHED ? price_text(candidate->price.value)
                                                       : figure_text(candidate->price, dollars_text);
}

const char *question_text(const struct advice *advice) {
    struct batch_job job = advice->job;
    struct targets targets = advice->targets;
    struct text_list said = {0};
    if (job.requests)
        text_list_add(&said, "%s request%s of %s tokens in%s and %s out.", whole_text(job.requests),
                      job.requests == 1 ? "" : "s", whole_text(job.input),
                      job.prefix ? kept_text(" (%s of them shared)", whole_text(job.prefix)) : "",
                      whole_text(job.output));
    else
        text_list_add(&said, "Requests of %s tokens in and %s out, %d at a time, at depth %s.",
                      whole_text(job.input - job.prefix), whole_text(job.output), MAX(1, advice->parallel),
                      count_text(job.prefix));
    if (targets.min_decode)
        text_list_add(&said, "At least %s tok/s for each sequence.", number_text(targets.min_decode));
    if (targets.max_first_token)
        text_list_add(&said, "The first token within %s.", seconds_text(targets.max_first_token));
    if (targets.max_hours) text_list_add(&said, "Done within %s.", hours_text(targets.max_hours));
    if (targets.budget) text_list_add(&said, "At most %s.", price_text(targets.budget));
    return text_list_join(said, " ");
}

// The candidates of one basis that the sentences name.
struct podium {
    int counts[STANDING_COUNT], shortlisted;
    const struct candidate *first[STANDING_COUNT], *leader, *runner_up;
    const struct candidate *fastest, *least_outlay; // of the shortlist
};

static double outlay_of(const struct candidate *candidate) {
    return fmin(candidate->price.value, candidate->hourly.value);
}

static double pace_of(const struct candidate *candidate) {
    return candidate->job_hours.source ? 1 / candidate->job_hours.median
                                       : candidate->speeds[PHASE_DECODE].tok_s.median;
}

static struct podium podium_of(const struct advice *advice, enum basis basis) {
    struct podium podium = {0};
    FOR_EACH (candidate, advice->candidates) {
        if (candidate->basis != basis) continue;
        if (!podium.counts[candidate->standing]++) podium.first[candidate->standing] = candidate;
        if (!candidate_is_ranked(candidate)) continue;
        if (podium.leader && !podium.runner_up) podium.runner_up = candidate;
        if (!podium.leader) podium.leader = podium.fastest = podium.least_outlay = candidate;
        if (!candidate->shortlisted) continue;
        podium.shortlisted++;
        if (pace_of(candidate) > pace_of(podium.fastest)) podium.fastest = candidate;
        if (outlay_of(candidate) < outlay_of(podium.least_outlay)) podium.least_outlay = candidate;
    }
    return podium;
}

static const char *why_no_winner(const struct podium *podium) {
    const int *counts = podium->counts;
    if (podium->shortlisted > 1) return kept_text("No clear winner: a shortlist of %d", podium->shortlisted);
    if (podium->leader) return "No sure winner: the cheapest may miss a target";
    if (counts[STANDING_UNPRICED])
        return counts[STANDING_MISSES] ? "No machine with a known cost meets the targets"
                                       : "No winner: the costs are not known";
    if (counts[STANDING_MISSES]) return "No machine meets the targets";
    if (counts[STANDING_TOO_SMALL]) return "No machine has the memory";
    return counts[STANDING_UNKNOWN] ? "No winner: too little is known" : NULL;
}

static void explain_leader(struct text_list *said, const struct advice *advice, const struct podium *podium) {
    const struct candidate *leader = podium->leader, *sure = podium->first[STANDING_MEETS];
    const struct speed *prefill = &leader->speeds[PHASE_PREFILL], *decode = &leader->speeds[PHASE_DECODE];
    text_list_add(said, "%s has the lowest estimated cost: %s %s.", leader->name,
                  estimate_with_range(ranked_cost(advice, leader), dollars_text),
                  advice->job.requests ? "for the job" : "a million tokens");
    text_list_add(said, "For %s, it reads prompts at %s tok/s and writes at %s tok/s%s.", outlay_text(leader),
                  estimate_text(prefill->tok_s, number_text),
                  estimate_text(leader->decode_tok_s_per_sequence, number_text),
                  leader->parallel > 1 ? kept_text(" for each of %d sequences", leader->parallel) : "");
    if (advice->job.requests)
        text_list_add(said, "The job takes it %s.", estimate_with_range(leader->job_hours, hours_text));
    const char *beyond = *decode->extrapolation ? decode->extrapolation : prefill->extrapolation;
    if (*beyond) text_list_add(said, "That is extrapolated, with a wider range: %s.", beyond);
    if (leader->standing == STANDING_LIKELY)
        text_list_add(said, "It %s. %s is %ssure to meet the targets.", leader->reason,
                      sure ? sure->name : "No machine", sure ? "the cheapest that is " : "");
}

static void explain_rivals(struct text_list *said, const struct advice *advice, const struct podium *podium) {
    const struct candidate *next = podium->runner_up, *fastest = podium->fastest;
    if (!next)
        text_list_add(said, "It is the only machine that could be ranked.");
    else if (podium->shortlisted == 1)
        text_list_add(said, "The next, %s, costs %s: the ranges do not overlap.", next->name,
                      estimate_with_range(ranked_cost(advice, next), dollars_text));
    else
        text_list_add(said, "%s%s could be as cheap: the ranges overlap.", next->name,
                      podium->shortlisted > 2 ? kept_text(" and %d more", podium->shortlisted - 2) : "");
    if (podium->least_outlay != podium->leader)
        text_list_add(said, "Of the shortlist, %s has the lowest price: %s.", podium->least_outlay->name,
                      outlay_text(podium->least_outlay));
    if (!(pace_of(fastest) > NOTABLE_GAIN * pace_of(podium->leader))) return;
    const char *pace =
        advice->job.requests
            ? estimate_text(fastest->job_hours, hours_text)
            : kept_text("%s tok/s", estimate_text(fastest->speeds[PHASE_DECODE].tok_s, number_text));
    text_list_add(said, "Of the shortlist, %s is the fastest: %s, for %s.", fastest->name, pace,
                  outlay_text(fastest));
}

static struct text_list reasons_of(const struct advice *advice, const struct podium *podium) {
    struct text_list said = {0};
    if (podium->leader) {
        explain_leader(&said, advice, podium);
        explain_rivals(&said, advice, podium);
    }
    int unpriced = podium->counts[STANDING_UNPRICED];
    if (unpriced)
        text_list_add(&said, "%s %s not ranked, for lack of a price or a power figure; --quotes adds yours.",
                      counted(unpriced, "machine"), unpriced == 1 ? "is" : "are");
    for (int standing = STANDING_MISSES; standing < STANDING_COUNT && !podium->leader; standing++)
        if (podium->first[standing])
            text_list_add(&said, "%d left out, such as %s: %s.", podium->counts[standing],
                          podium->first[standing]->name, podium->first[standing]->reason);
    return said;
}

void recommendation_write(struct page *page, const struct advice *advice,
                          const struct recommendation *choice) {
    struct podium podium = podium_of(advice, choice->basis);
    const char *answer = *choice->winner ? choice->winner : why_no_winner(&podium);
    if (!answer) return;
    page_markup(page, "<div class='headline answer'>");
    if (page->format == TABLE_HTML) {
        page_text(page, "div class=note", "To %s", basis_names[choice->basis]);
        page_sentence(page, "strong", answer);
    } else {
        page_text(page, "h2", "To %s: %s", basis_names[choice->basis], answer);
    }
    page_list(page, "findings", reasons_of(advice, &podium));
    page_markup(page, "</div>\n");
}

// ---- What holds for all candidates

static void explain_predictions(struct text_list *said, struct candidates candidates) {
    int modelled = 0;
    FOR_EACH (candidate, candidates)
        modelled += candidate->speeds[PHASE_DECODE].tok_s.source == SOURCE_MODELLED;
    if (modelled)
        text_list_add(
            said,
            "%s predicted, with 90%% ranges. The ranges leave out any error in the prices. Before you pay, measure the shortlist and get quotes.",
            modelled == candidates.count ? "No speed in the ranking was measured: " MODELLED_MARK
                                           " marks what is"
                                         : "Speeds marked " MODELLED_MARK " are");
    FOR_EACH (candidate, candidates) {
        enum engine_kind engine;
        if (candidate->speeds[PHASE_PREFILL].tok_s.source == SOURCE_MODELLED && candidate->machine &&
            engine_kind_of(candidate->engine, &engine) &&
            fit_is_outdated(engine, candidate->machine->vendor, model_id_parse(candidate->model)))
            text_list_add_new(said, "%s", OUTDATED_FIT_CAVEAT);
    }
}

static void explain_headroom(struct text_list *said, const struct candidate *candidate) {
    double gains[PHASE_COUNT];
    for (int phase = 0; phase < PHASE_COUNT; phase++)
        gains[phase] = candidate->headroom[phase].tok_s.median / candidate->speeds[phase].tok_s.median;
    if (!isfinite(gains[PHASE_PREFILL] + gains[PHASE_DECODE])) return;
    const struct speed *ours = &candidate->headroom[PHASE_DECODE];
    const char *kind = *ours->extrapolation                    ? "an extrapolated "
                       : ours->tok_s.source == SOURCE_MODELLED ? "a predicted "
                                                               : "";
    text_list_add(
        said,
        "Headroom: on %s, moebench's own engine has %s%.1f times the prefill speed of %s and %.1f times its decode speed. That is what better software could add; it is not in the ranking.",
        candidate->name, kind, gains[PHASE_PREFILL], candidate->engine, gains[PHASE_DECODE]);
}

struct text_list advice_findings(const struct advice *advice) {
    struct text_list said = {0};
    const struct candidate *bought = podium_of(advice, BASIS_BUY).leader;
    const struct candidate *rented = podium_of(advice, BASIS_RENT).leader;
    double context = (double)advice->job.input + advice->job.output, trained = advice->model.trained_context;
    if (!text_is_empty(advice->model.rough)) LIST_ADD(said, rough_caveat(advice->model.rough));
    if (trained > 0 && context > trained)
        text_list_add(&said, "A request holds %s tokens, but the model was trained on contexts of up to %s.",
                      whole_text(context), whole_text(trained));
    explain_predictions(&said, advice->candidates);
    if (bought && advice->job.requests)
        text_list_add(
            &said, "A bought machine charges the job only for the part of its lifetime that the job takes. "
                   "With no other work for it, the job costs the whole price.");
    double share = bought && rented
                       ? bought->dollars_per_million_tokens.median / rented->dollars_per_million_tokens.median
                       : 0;
    if (share > 0 && share < 1)
        text_list_add(
            &said,
            "Buying pays if the machine has work for more than about %s of its life; below that, rent by the hour. Space and staff are not counted.",
            percent_text(share));
    if (bought || rented) explain_headroom(&said, bought ? bought : rented);
    FOR_EACH (candidate, advice->candidates)
        for (int phase = 0; phase < PHASE_COUNT; phase++)
            if (*candidate->speeds[phase].caution)
                text_list_add_new(&said, "%s may be faster than it was measured: %s.", candidate->name,
                                  candidate->speeds[phase].caution);
    if (advice->set_aside.count)
        text_list_add(
            &said,
            "Some of the records' speeds are not used as evidence; they are listed below, each with its reason.");
    else if (advice->shortened_models.count) // as records of 0.1.0 have it
        text_list_add(&said, "Not used as evidence, for they did not run whole: %s.",
                      text_list_join(advice->shortened_models, "; "));
    return said;
}
