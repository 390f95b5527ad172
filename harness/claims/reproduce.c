#include "harness/claims/reproduce.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/process.h"
#include "harness/claims/differences.h"
#include "harness/claims/figures.h"
#include "results/record.h"
#include "results/verdict.h"
#include "runtime/runtime.h"

#define ADD_OPTION(words, name, ...) (SAY(words, "%s", name), SAY(words, __VA_ARGS__))

// A machine with fewer threads than the claim runs one on each core.
static json_t *run_words(const struct reproduction *reproduction, const struct reading *reading) {
    struct query query = reading->query;
    struct limits limits = limits_read(THIS_MACHINE);
    int cores = (int)field_number(reproduction->machine, "cores"), threads = query.threads;
    if (!threads || threads > limits_usable_cpus(&limits, (int)field_number(reproduction->machine, "cpus")) ||
        (threads > cores && threads <= reading->hardware.cores))
        threads = limits_usable_cpus(&limits, cores);
    json_t *words = json_pack("[sss]", "/proc/self/exe", "run", "--json");
    ADD_OPTION(words, "-m", "%s", reading->subject->model->source);
    ADD_OPTION(words, "-t", "%d", threads);
    if (threads > cores) ADD_OPTION(words, "--smt", "on");
    ADD_OPTION(words, "-d", "%d", query.depth);
    ADD_OPTION(words, "-p", "%d", query.phase == PHASE_PREFILL ? query.tokens : 0);
    ADD_OPTION(words, "-n", "%d", query.phase == PHASE_DECODE ? query.tokens : 0);
    ADD_OPTION(words, "--kv", "%s", kv_type_names[query.kv]);
    if (query.sequences > 1) ADD_OPTION(words, "--parallel", "%d", query.sequences);
    if (reproduction->repetitions) ADD_OPTION(words, "-r", "%d", reproduction->repetitions);
    if (reproduction->memory) ADD_OPTION(words, "--memory", "%s", reproduction->memory);
    if (reproduction->program) ADD_OPTION(words, "--engine", "%s", reproduction->program);
    if (reproduction->engine_flags) ADD_OPTION(words, "--engine-flags", "%s", reproduction->engine_flags);
    return words;
}

// The record of `moebench run`, with one cell that is ok. A process of its own gives its memory back.
static json_t *run_here(const struct reproduction *reproduction, const struct reading *reading,
                        struct error *error) {
    enum { MOST_WORDS = 32 };
    json_t *words = run_words(reproduction, reading);
    const char *arguments[MOST_WORDS] = {0};
    for (size_t index = 0; index < json_array_size(words); index++)
        arguments[index] = json_string_value(json_array_get(words, index));
    struct process_output output;
    bool ran = process_run((struct process){.arguments = arguments}, &output, error);
    json_t *record = ran ? json_loads(output.out, 0, NULL) : NULL;
    const char *cause = strstr(output.err, "moebench: ");
    if (!record && cause) {
        cause += strlen("moebench: ");
        error_set(error, STATUS_UNABLE, "%.*s", (int)strcspn(cause, "\n"), cause);
    } else if (!record && ran) {
        error_set(error, STATUS_FAILED, "the run printed no record");
    }
    process_output_free(&output);
    json_decref(words);
    return record;
}

// The ratio of two predictions for the engine that ran: on the claimed machine, and under this one's
// ceilings.
static json_t *scale_to_claim(const struct reading *reading, const json_t *record, double share) {
    const json_t *cell = json_array_get(field_at(record, "cells"), 0);
    json_t *ceilings = json_copy(field_at(cell, "ceilings"));
    json_object_set(ceilings, "threads", field_at(cell, "threads"));
    json_t *probe = json_pack("{ss sO s[o*] sO*}", "kind", "probe", "machine", field_at(record, "machine"),
                              "ceilings", ceilings, "best_read_gbs", field_at(cell, "ceilings.read_gbs")),
           *scaled = NULL;
    struct hardware here;
    struct subject as_run = {0};
    struct query query = reading->query, query_here;
    struct error ignored;
    if (reading->hardware.cpu && engine_kind_of(field_text(cell, "engine"), &query.engine) &&
        hardware_from_probe(probe, &here, &ignored) &&
        subject_open(&as_run, reading->subject->model->source, 0, 0, &ignored)) {
        query_here = query;
        query_here.threads = (int)field_number(cell, "threads");
        struct prediction there = predict(reading->subject, &reading->hardware, query);
        double factor =
            share * field_number(cell, "tok_s.median") / predict(&as_run, &here, query_here).tok_s;
        scaled = interval_describe(factor * there.tok_s, factor * there.low, factor * there.high, "modelled");
    }
    subject_close(&as_run);
    json_decref(probe);
    return scaled;
}

static void settle(json_t *phase, const json_t *measured, bool memory_is_stated) {
    double claimed = field_number(phase, "claimed.value"), median = field_number(measured, "median");
    bool is_confirmed = measurement_confirms(measured, claimed);
    if (verdict_of(phase) == VERDICT_IMPOSSIBLE && !is_confirmed) return;
    verdict_give(
        phase, is_confirmed ? VERDICT_REPRODUCED : VERDICT_NOT_REPRODUCED,
        json_text("the same engine, CPU and memory%s gave %s tok/s (%s to %s), %.0f%% %s the claimed %s",
                  memory_is_stated ? " (by --fitted)" : "", SHORT(median),
                  SHORT(field_number(measured, "low")), SHORT(field_number(measured, "high")),
                  100 * fabs(median / claimed - 1), median < claimed ? "below" : "above", SHORT(claimed)));
}

static void take_run(const struct reproduction *reproduction, const struct claim *claim,
                     const struct reading *reading, const json_t *record, json_t *phase) {
    const json_t *cell = json_array_get(field_at(record, "cells"), 0);
    double share = claim->is_per_stream ? 1.0 / reading->query.sequences : 1;
    json_t *differences = run_differences(reproduction, claim, reading, record);
    json_t *measured =
        interval_describe(share * field_number(cell, "tok_s.median"), share * field_number(cell, "tok_s.low"),
                          share * field_number(cell, "tok_s.high"), field_text(cell, "tok_s.source"));
    bool is_exact = !json_array_size(differences);
    json_object_set_new(phase, "reproduction",
                        json_pack("{sb so sO so so* sO* sO* sO*}", "exact", is_exact, "differences",
                                  differences, "engine", field_at(cell, "engine"), "measured", measured,
                                  "scaled", is_exact ? NULL : scale_to_claim(reading, record, share),
                                  "engine_commit", field_at(cell, "engine_commit"), "flags",
                                  field_at(cell, "flags"), "command", field_at(record, "command")));
    if (is_exact) settle(phase, measured, !field_at(reproduction->machine, "dimms.mts"));
}

static bool reproduce_phase(const struct reproduction *reproduction, const struct claim *claim,
                            struct catalogues *catalogues, json_t *phase, struct error *error) {
    struct reading reading = {.subject = claim_subject(claim, catalogues, NULL, error)};
    if (!claim_hardware(claim, catalogues, false, &reading.hardware, &(struct error){0}))
        reading.hardware = (struct hardware){0};
    claim_query(claim, field_equals(phase, "phase", "prefill") ? PHASE_PREFILL : PHASE_DECODE,
                &reading.hardware, &reading.query);
    json_t *record = NULL;
    if (reading.subject) {
        fprintf(stderr, "Running %s of %s\n", phase_names[reading.query.phase], reading.subject->model->name);
        record = run_here(reproduction, &reading, error);
    } else {
        error->status = STATUS_UNABLE;
    }
    if (!record) {
        json_object_set_new(phase, "reproduction",
                            json_pack("{sb s{sn ss so}}", "exact", false, "measured", "median", "source",
                                      "unavailable", "reason", json_text("%s", error->message)));
        return false;
    }
    take_run(reproduction, claim, &reading, record, phase);
    json_decref(record);
    return true;
}

bool claim_reproduce(const struct reproduction *reproduction, const struct claim *claim,
                     struct catalogues *catalogues, json_t *judged, struct error *error) {
    bool ran = true;
    size_t index = 0;
    json_t *phase = NULL;
    json_array_foreach (field_at(judged, "phases"), index, phase) {
        ran = reproduce_phase(reproduction, claim, catalogues, phase, error) && ran;
    }
    verdict_sum_up(judged);
    return ran;
}
