#include "analysis/advice/advice.h"
#include "analysis/evidence/evidence.h"
#include "tests/support/support.h"

static struct candidate server(void) {
    struct candidate server = BLANK(candidate);
    server.price = figure_of(35040, SOURCE_PUBLISHED, "");
    server.watts[PHASE_PREFILL] = figure_of(1000, SOURCE_PUBLISHED, "");
    server.watts[PHASE_DECODE] = figure_of(500, SOURCE_PUBLISHED, "");
    server.speeds[PHASE_PREFILL].tok_s = estimate_of(1000, 500, 2000, SOURCE_MEASURED);
    server.speeds[PHASE_DECODE].tok_s = estimate_of(50, 40, 100, SOURCE_MEASURED);
    return server;
}

// The server's hardware then costs a dollar an hour.
static struct assumptions *plain_assumptions(double utilisation) {
    struct assumptions assumptions = advice_request_default().assumptions;
    assumptions.of[ASSUMED_ELECTRICITY].value = 0.2;
    assumptions.of[ASSUMED_LIFETIME].value = 4;
    assumptions.of[ASSUMED_UTILISATION].value = utilisation;
    assumptions.of[ASSUMED_IDLE_POWER].value = 0.5;
    return KEEP(assumptions);
}

static void costs_match_the_sums_done_by_hand(void **state) {
    (void)state;
    struct candidate cost = server();
    candidate_cost(&cost, (struct batch_job){3600, 3000, 100, 1000}, plain_assumptions(1));
    assert_near(cost.dollars_per_million[PHASE_PREFILL].median, 1.2 / 3.6, 1e-9);
    assert_near(cost.dollars_per_million[PHASE_DECODE].median, 1.1 / 0.18, 1e-9);
    assert_near(cost.dollars_per_million[PHASE_DECODE].low, 1.1 / 0.36, 1e-9);
    assert_near(cost.joules_per_million[PHASE_DECODE].median, 1e7, 1e-9);
    assert_near(cost.first_token_seconds.median, 2, 1e-9);
    double prefill_hours = 2 + 1 / 3600.0; // the prefix counts once
    assert_near(cost.job_hours.median, prefill_hours + 2, 1e-9);
    assert_near(cost.job_hours.high, 2 * prefill_hours + 2.5, 1e-9);
    assert_near(cost.job_dollars.median, 1.2 * prefill_hours + 2.2, 1e-9);
    assert_near(cost.job_kwh.median, prefill_hours + 1, 1e-9);
    assert_int_equal(cost.job_dollars.source, SOURCE_DERIVED);
}

static void idle_hours_are_paid_for(void **state) {
    (void)state;
    struct candidate owned = server(), rented = server();
    rented.basis = BASIS_RENT;
    rented.hourly = figure_of(3, SOURCE_PUBLISHED, "");
    candidate_cost(&owned, job_at_depth(0), plain_assumptions(0.25));
    candidate_cost(&rented, job_at_depth(0), plain_assumptions(0.25));
    assert_near(owned.dollars_per_hour.value, 4 + 0.1 + 3 * 0.05, 1e-9);
    assert_near(rented.dollars_per_hour.value, 12, 1e-9);
}

static void what_is_unknown_or_modelled_stays_so(void **state) {
    (void)state;
    struct candidate cost = server();
    cost.price = figure_of(NAN, SOURCE_UNAVAILABLE, "");
    cost.speeds[PHASE_DECODE].tok_s.source = SOURCE_MODELLED;
    candidate_cost(&cost, (struct batch_job){10, 100, 10, 0}, plain_assumptions(1));
    assert_true(isnan(cost.job_dollars.median));
    assert_int_equal(cost.job_dollars.source, SOURCE_UNAVAILABLE);
    assert_int_equal(cost.job_hours.source, SOURCE_MODELLED);
    assert_int_equal(cost.joules_per_million[PHASE_PREFILL].source, SOURCE_DERIVED);
}

// Its cost is within a tenth of `dollars`, and its decode within a fifth of `tok_s`.
static struct candidate judged(const char *name, double dollars, double tok_s, struct targets targets) {
    struct candidate candidate = BLANK(candidate);
    candidate.name = name;
    candidate.fits_in_memory = known(true);
    candidate.speeds[PHASE_PREFILL].tok_s = candidate.decode_tok_s_per_sequence =
        estimate_of(tok_s, 0.8 * tok_s, 1.2 * tok_s, SOURCE_MODELLED);
    candidate.price = figure_of(1000 * dollars, SOURCE_PUBLISHED, "");
    candidate.dollars_per_million_tokens =
        estimate_of(dollars, 0.9 * dollars, 1.1 * dollars, SOURCE_MODELLED);
    candidate_judge(&candidate, targets, plain_assumptions(1));
    return candidate;
}

// "WINNER: SHORTLIST"
static const char *outcome_of(struct candidate one, struct candidate other) {
    struct candidates candidates = {0};
    LIST_ADD(candidates, one);
    LIST_ADD(candidates, other);
    struct recommendation buying = candidates_recommend(candidates_rank(candidates), BASIS_BUY);
    const char *text = kept_text("%s:", buying.winner);
    FOR_EACH (name, buying.shortlist) text = kept_text("%s %s", text, *name);
    return text;
}

static void a_winner_is_clear_of_the_others_and_sure_of_the_targets(void **state) {
    (void)state;
    const struct targets none = {0}, speed = {.min_decode = 10}, budget = {.budget = 1500};
    assert_string_equal(outcome_of(judged("b", 2, 20, none), judged("a", 1, 20, none)), "a: a");
    assert_string_equal(outcome_of(judged("b", 1.2, 20, none), judged("a", 1, 20, none)), ": a b");
    assert_string_equal(outcome_of(judged("b", 2, 20, speed), judged("a", 1, 9, speed)), "b: b");
    assert_string_equal(outcome_of(judged("b", 2, 20, speed), judged("a", 1, 11, speed)), ": a");
    assert_string_equal(outcome_of(judged("b", 2, 20, budget), judged("a", 1.6, 20, budget)), ":");
    assert_string_equal(outcome_of(judged("b", 2, 20, none), judged("a", NAN, 20, none)), "b: b");
}

static void add_decode(struct record *record, int threads, int depth, double tok_s) {
    struct cell cell = BLANK(cell);
    cell.key = (struct cell_key){
        .phase = PHASE_DECODE, .threads = threads, .depth = depth, .parallel = 1, .kv = "f16"};
    cell.tok_s = estimate_of(tok_s, tok_s, tok_s, SOURCE_MEASURED);
    LIST_ADD(record->sweep.cells, cell);
}

static void evidence_is_interpolated_but_never_stretched(void **state) {
    (void)state;
    struct record *record = record_new(RECORD_RUN);
    struct records records = {1, .values = &record};
    struct contender contender = BLANK(contender);
    contender.model.id = model_id_parse("Tiny-Q4_0-00001-of-00002.gguf");
    contender.model.id.layers = contender.model.id.layers_run = 4;
    contender.engine.name = "llama.cpp";
    LIST_ADD(record->sweep.contenders, contender);
    add_decode(record, 8, 0, 100);
    add_decode(record, 8, 8000, 20);
    add_decode(record, 4, 0, 120);
    struct speed_question question = {
        model_id_parse("tiny:q4_0"), "llama.cpp", "f16", PHASE_DECODE, .sequences = 1, .is_strict = true};
    assert_near(evidence_find(records, question).tok_s.median, 120, 1e-9);
    question.depth = 2000;
    assert_near(evidence_find(records, question).tok_s.median, 50, 1e-9);
    assert_int_equal(evidence_find(records, question).tok_s.source, SOURCE_DERIVED);
    question.depth = 16000;
    assert_true(isnan(evidence_find(records, question).tok_s.median));
    question.depth = 0;
    question.engine = "moebench";
    assert_true(isnan(evidence_find(records, question).tok_s.median));
    question.engine = "llama.cpp";

    record->sweep.cells.values[2].flags = 1 << FLAG_CONTENDED;
    assert_near(evidence_find(records, question).tok_s.median, 100, 1e-9);
    record->sweep.contenders.values->model.id.layers_run = 2;
    assert_true(isnan(evidence_find(records, question).tok_s.median));
    question.model = record->sweep.contenders.values->model.id;
    assert_true(isnan(evidence_find(records, question).tok_s.median));
    question.is_strict = false;
    assert_int_equal(evidence_find(records, question).doubt, OBJECTION_CUT_SHORT);
}

// Of the 889 MB that a token's attention reads at 128k, it reads all 78 layers' rows of 576 halves by 2k.
static void sparse_attention_is_interpolated_by_its_work(void **state) {
    (void)state;
    struct record *record = record_new(RECORD_RUN);
    struct contender contender = BLANK(contender);
    contender.model.id = model_id_parse("GLM-5.2-Q4_K_M.gguf");
    contender.engine.name = "moebench";
    LIST_ADD(record->sweep.contenders, contender);
    add_decode(record, 8, 0, 100);
    add_decode(record, 8, 131072, 20);
    struct speed_question question = {contender.model.id, "moebench",    "f16",
                                      PHASE_DECODE,       .depth = 2000, .sequences = 1};
    double share = 78 * 576 * 2 * 2000 / 889e6;
    assert_near(evidence_find((struct records){1, .values = &record}, question).tok_s.median,
                1 / ((1 - share) / 100 + share / 20), 0.01);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(costs_match_the_sums_done_by_hand),
        cmocka_unit_test(idle_hours_are_paid_for),
        cmocka_unit_test(what_is_unknown_or_modelled_stays_so),
        cmocka_unit_test(a_winner_is_clear_of_the_others_and_sure_of_the_targets),
        cmocka_unit_test(evidence_is_interpolated_but_never_stretched),
        cmocka_unit_test(sparse_attention_is_interpolated_by_its_work),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
