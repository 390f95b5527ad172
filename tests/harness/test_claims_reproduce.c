// `claims --reproduce`: only the claim's own engine, CPU and memory may settle it.
#include <sys/stat.h>

#include "analysis/claims/claims.h"
#include "probes/machine/machine.h"
#include "reports/claims/claims.h"
#include "tests/support/mock_server.h"
#include "tests/support/support.h"

// A claim, a machine and a run that agree in everything.
struct match {
    struct claim claim;
    struct machine machine;
    struct cell cell;
    struct contender contender;
};

static struct match exact_match(void) {
    struct match match = {.machine = BLANK(machine), .cell = BLANK(cell), .contender = BLANK(contender)};
    struct published_run *run = schema_clear(&claim_schema, &match.claim);
    run->cpu = "EPYC 9175F";
    run->model = "smollm2-135m:q8_0";
    run->engine = match.cell.engine = "llama.cpp";
    run->threads = match.cell.key.threads = 13;
    run->mts = match.machine.dimms.mts = 6400;
    run->tok_s[PHASE_DECODE] = 100;
    match.claim.channels = match.machine.dimms.filled = 12;
    match.machine.cpu = "AMD EPYC 9175F 16-Core Processor";
    match.machine.sockets = 1;
    match.machine.machine_cores = 16;
    match.cell.key.kv = "f16";
    match.cell.tok_s = estimate_of(100, 99, 101, SOURCE_MEASURED);
    match.contender.model.fits_in_memory = known(true);
    return match;
}

static const struct judged_topic *judged_after_run(struct match match) {
    struct record *record = record_new(RECORD_CLAIMS), *run = record_new(RECORD_RUN);
    LIST_ADD(run->sweep.cells, match.cell);
    LIST_ADD(run->sweep.contenders, match.contender);
    struct run_finding finding = {.machine = &match.machine, .run = run};
    struct claim_lookup lookup = {0};
    struct error error;
    assert_true(cpu_catalogue_load(NULL, &lookup.cpus, &error) && claim_settle(&match.claim, &error));
    claims_judge((struct claims){1, .values = &match.claim}, &lookup, record);
    struct judged_claim *judged = record->claims->values;
    assert_true(claim_interpret(&match.claim, &lookup, PHASE_DECODE, &finding.claimed, &error));
    claim_take_run(judged, judged->topics.values, finding);
    claims_explain(record);
    claim_lookup_close(&lookup);
    return judged->topics.values;
}

static void assert_differs_in(struct match match, const char *difference) {
    const struct judged_topic *judged = judged_after_run(match);
    assert_contains(text_list_join(judged->reproduction->differences, "; "), difference);
    assert_int_not_equal(judged->verdict, VERDICT_REPRODUCED);
}

#define AFTER(...) (match = exact_match(), __VA_ARGS__, match)

static void a_server_gives_its_speed_and_settles_nothing(void **state) {
    (void)state;
    struct match match = exact_match();
    match.contender.engine.name = match.cell.engine = "llama-server";
    match.contender.engine.server = SERVER_LOCAL;
    match.contender.model.id = model_id_parse(match.contender.model.name = "SmolLM2-135M-Q8_0.gguf");
    match.cell.key = (struct cell_key){0, PHASE_REQUESTS, 128, .parallel = 1, .kv = "", .prompt_tokens = 32};
    match.cell.tok_s = estimate_of(80, 79, 81, SOURCE_MEASURED);
    match.cell.tok_s_per_sequence = 100;
    const struct reproduction *reproduction = judged_after_run(match)->reproduction;
    assert_near(reproduction->measured.median, 100, 1e-9);
    assert_int_equal(reproduction->differences.count, 1);
    assert_differs_in(match, "a server does not tell");
    match.contender.engine.server = SERVER_REMOTE;
    match.contender.model.id = model_id_parse(match.contender.model.name = "qwen3-8b:q4_0");
    assert_differs_in(match, "qwen3-8b:q4_0 stood in");
    assert_differs_in(match, "on another machine");
}

static void a_claim_is_put_to_a_server_whose_address_is_not_recorded(void **state) {
    (void)state;
    struct mock mock = mock_start((struct mock){MOCK_LLAMA_SERVER, .token_seconds = 2e-4});
    struct outcome outcome =
        MOEBENCH("claims", "-m", "smollm2-135m:q8_0", "--cpu", "epyc-9175f", "--prefill", "900", "--decode",
                 "150", "--parallel", "2", "--reproduce", "--url", mock.url, "-r", "1", "--json");
    mock_stop(mock);
    assert_contains(outcome.out, "a server does not tell");
    assert_contains(outcome.out, "--users 1,2");
    assert_null(strstr(outcome.out, "127.0.0.1"));
}

static void every_difference_is_found(void **state) {
    (void)state;
    struct match match = exact_match();
    struct published_run *run = &match.claim.run;
    struct machine *machine = &match.machine;
    assert_int_equal(judged_after_run(match)->reproduction->differences.count, 0);
    assert_differs_in(AFTER(run->engine = "ik_llama.cpp"), "llama.cpp, not ik_llama.cpp");
    assert_differs_in(AFTER(run->engine = "llama.cpp (patched)"), "not llama.cpp (patched)");
    assert_differs_in(AFTER(run->engine = ""), "does not state its engine");
    assert_differs_in(AFTER(run->mts = NAN), "does not state its memory");
    assert_differs_in(AFTER(run->threads = 16), "13 threads, not 16");
    assert_differs_in(AFTER(run->kv = "q4_0"), "not q4_0");
    assert_differs_in(AFTER(match.claim.mtp = "yes"), "no speculative decoding");
    assert_differs_in(AFTER(match.claim.gpu_offload = "yes"), "no GPU");
    assert_differs_in(AFTER(run->model = "smollm2-135m:iq2_ks"), "stood in");
    assert_differs_in(AFTER(machine->cpu = "AMD EPYC 9355 32-Core Processor"), "not EPYC 9175F");
    assert_differs_in(AFTER(run->cpu = "Graviton4", machine->microarchitecture = "neoverse-v2",
                            machine->machine_cores = 72),
                      "not Graviton4");
    assert_differs_in(AFTER(machine->sockets = 2, machine->dimms.filled = 24), "2 sockets, not 1");
    assert_differs_in(AFTER(machine->dimms.filled = 8), "8 x 6400 MT/s, not 12 x 6400");
    assert_differs_in(AFTER(machine->dimms.mts = 4800), "12 x 4800 MT/s, not 12 x 6400");
    assert_differs_in(AFTER(machine->dimms = (struct dimms){0}), "cannot be read");
    assert_differs_in(AFTER(match.cell.flags = 1 << FLAG_CONTENDED), "disturbed the measurement");
    assert_differs_in(AFTER(match.contender.uses_gpu = known(true)), "a GPU may have done");
    assert_differs_in(AFTER(match.contender.experts_used = 1), "fewer experts");
    assert_differs_in(AFTER(match.cell.tok_s = estimate_of(1e7, 1e7, 1e7, SOURCE_MEASURED)), "hard ceiling");
    assert_differs_in(AFTER(match.contender.model.fits_in_memory = known(false)), "did not fit");
    assert_differs_in(AFTER(match.contender.engine.lacks_instructions = true),
                      "lacks this CPU's instructions");
}

static bool confirms(struct estimate measured, double claimed) {
    struct match match = exact_match();
    match.cell.tok_s = measured;
    match.claim.run.tok_s[PHASE_DECODE] = claimed;
    return judged_after_run(match)->verdict == VERDICT_REPRODUCED;
}

static void the_tolerance_is_a_tenth_or_the_interval(void **state) {
    (void)state;
    struct estimate tight = estimate_of(91, 90, 92, SOURCE_MEASURED),
                    wide = estimate_of(80, 60, 101, SOURCE_MEASURED);
    assert_true(confirms(tight, 100) && confirms(wide, 100));
    assert_false(confirms(tight, 102) || confirms(tight, 82) || confirms(wide, 102));
}

// Claims about this very machine, one for each of the `speeds`.
static json_t *reproduce_here(const char *engine, const double *speeds, int count) {
    struct topology *topology = topology_open(&(struct error){0});
    struct machine machine = machine_read(topology, THIS_MACHINE);
    topology_close(topology);
    const char *cpus = scratch_text(
        "cpus.json",
        kept_text(
            "{\"name\": \"here\", \"match\": \"%s\", \"source\": \"a test\", \"cores\": 8, \"max_ghz\": 3, \"channels\": 1, \"mts\": 3200}",
            machine.cpu));
    double mts = machine.dimms.mts ? machine.dimms.mts : 3200;
    const char *file = "decode_tps,cpu,sockets,channels,mts,threads,engine,model\n";
    for (const double *speed = speeds; speed < speeds + count; speed++)
        file = kept_text("%s%g,here,%g,1,%g,1,llama.cpp,%s\n", file, *speed, (double)machine.sockets, mts,
                         tiny_model());
    return outcome_json(MOEBENCH("claims", scratch_text("here.csv", file), "--reproduce", "--cpus", cpus,
                                 "--fitted", "1x3200", "-r", "1", "--json", engine ? "--engine" : NULL,
                                 engine));
}

static void the_claimed_engine_settles_a_claim(void **state) {
    (void)state;
    const char *program = scratch_text(
        "llama-bench", "#!/bin/sh\n[ \"$1\" = --help ] && echo ' --n-prompt -d, --n-depth -fa, ' && exit\n"
                       "echo '[{\"avg_ts\": 50, \"samples_ts\": [50, 50]}]'\n");
    assert_int_equal(chmod(program, 0700), 0);
    json_t *record = reproduce_here(program, (const double[]){52, 70}, 2);
    assert_string_equal(field_text(json_array_get(field_at(record, "claims"), 0), "verdict"), "reproduced");
    assert_string_equal(field_text(json_array_get(field_at(record, "claims"), 1), "verdict"),
                        "not-reproduced");
    json_decref(record);
}

static void our_engine_never_does(void **state) {
    (void)state;
    json_t *record = reproduce_here(NULL, (const double[]){52}, 1);
    const json_t *claim = json_array_get(field_at(record, "claims"), 0),
                 *run = field_at(json_array_get(field_at(claim, "phases"), 0), "reproduction");
    assert_string_equal(field_text(claim, "verdict"), "plausible");
    assert_string_equal(json_string_value(json_array_get(field_at(run, "differences"), 0)),
                        "moebench, not llama.cpp");
    assert_string_equal(field_text(run, "measured.source"), "measured");
    bool is_disturbed = false; // by whatever else this machine is doing, and then it is scaled to nothing
    for (size_t index = 0; index < json_array_size(field_at(run, "differences")); index++)
        is_disturbed |= strstr(json_string_value(json_array_get(field_at(run, "differences"), index)),
                               "no evidence") != NULL;
    assert_string_equal(field_text(run, "scaled.source"), is_disturbed ? "" : "modelled");
    json_decref(record);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_difference_is_found),
        cmocka_unit_test(a_claim_is_put_to_a_server_whose_address_is_not_recorded),
        cmocka_unit_test(a_server_gives_its_speed_and_settles_nothing),
        cmocka_unit_test(the_tolerance_is_a_tenth_or_the_interval),
        cmocka_unit_test(the_claimed_engine_settles_a_claim),
        cmocka_unit_test(our_engine_never_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
