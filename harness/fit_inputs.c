#include "harness/fit_inputs.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "common/memory.h"
#include "harness/published_setup.h"
#include "harness/shared_options.h"
#include "results/evidence.h"
#include "results/record.h"

// A shorter prompt times the weights' one read, and says little about prefill.
enum { LEAST_PROMPT = 64 };

struct source_name {
    char text[96];
};

static void observe(struct fit_inputs *inputs, const struct subject *subject, const struct hardware *hardware,
                    struct query query, double tok_s, struct source_name source, bool is_check) {
    struct observation *observation = observations_add(&inputs->observations);
    query = query_with_defaults(query, hardware);
    inputs->speeds_read++;
    *observation =
        (struct observation){subject_demand(subject, query), *hardware, query, tok_s, .is_check = is_check};
    const char *group = hardware->cpu ? field_text(hardware->cpu, "name") : subject->name;
    snprintf(observation->group, sizeof observation->group, "%.*s", (int)strcspn(group, ":"), group);
    snprintf(observation->model, sizeof observation->model, "%s", subject->name);
    snprintf(observation->source, sizeof observation->source, "%s", source.text);
}

static bool is_repeat(const struct observation *one, const struct observation *other) {
    struct query first = one->query, second = other->query;
    return one->hardware.probe == other->hardware.probe && one->is_check == other->is_check &&
           strcmp(one->model, other->model) == 0 && first.engine == second.engine &&
           first.phase == second.phase && first.threads == second.threads && first.depth == second.depth &&
           first.tokens == second.tokens && first.sequences == second.sequences &&
           first.batch == second.batch && first.kv == second.kv;
}

// A neighbour can only slow a run down, so a cell that was run again under one probe counts once, at its
// fastest.
static void merge_last_with_repeat(struct observations *all) {
    const struct observation *last = &all->values[all->count - 1];
    for (struct observation *earlier = all->values; earlier < last; earlier++)
        if (is_repeat(earlier, last)) {
            if (last->tok_s > earlier->tok_s) *earlier = *last;
            all->count--;
            return;
        }
}

static void pass_over(struct fit_inputs *inputs, struct source_name source, const char *reason) {
    json_array_append_new(inputs->unused, json_pack("{so so}", "source", json_text("%s", source.text),
                                                    "reason", json_text("%s", reason)));
}

// Prefill hardly depends on the memory, so it counts even where that is not stated.
static bool has_usable_speed(const struct published_run *run, enum phase phase) {
    bool states_memory =
        run->measured_gbs > 0 || (run->mts > 0 && (run->channels_total > 0 || run->dimms > 0));
    return run->tok_s[phase] > 0 &&
           (phase == PHASE_DECODE ? states_memory : !(run->prompt_tokens < LEAST_PROMPT));
}

static bool is_usable(const struct published_run *run, struct error *reason) {
    if (strcasecmp(run->grade, "C") == 0) return FAIL(reason, STATUS_BAD_INPUT, "grade C");
    return has_usable_speed(run, PHASE_PREFILL) || has_usable_speed(run, PHASE_DECODE) ||
           FAIL(reason, STATUS_BAD_INPUT,
                run->tok_s[PHASE_DECODE] > 0 ? "the memory is not stated" : "no usable speed is stated");
}

static void add_published_run(struct fit_inputs *inputs, const struct published_run *run, const char *file,
                              bool is_check) {
    struct source_name source;
    snprintf(source.text, sizeof source.text, "%.80s:%d", file, run->line);
    struct error reason;
    struct hardware hardware;
    struct subject subject = {0};
    struct query query;
    if (is_usable(run, &reason) && published_hardware(run, inputs->cpus, &hardware, &reason) &&
        published_query(run, PHASE_DECODE, &query, &reason) && published_subject(run, &subject, &reason)) {
        for (int phase = 0; phase < PHASE_COUNT; phase++)
            if (has_usable_speed(run, phase) && published_query(run, phase, &query, &reason))
                observe(inputs, &subject, &hardware, query, run->tok_s[phase], source, is_check);
    } else
        pass_over(inputs, source, reason.message);
    subject_close(&subject);
}

static bool add_published(struct fit_inputs *inputs, const char *path, bool is_check, struct error *error) {
    struct published_runs runs;
    if (!published_runs_load(path, &runs, error)) return false;
    for (int index = 0; index < runs.count; index++)
        add_published_run(inputs, &runs.values[index], path ? basename(path) : "published_runs.csv",
                          is_check);
    published_runs_free(&runs);
    return true;
}

static int count_at(const json_t *object, const char *path, int most) {
    return (int)fmin(fmax(0, field_number(object, path)), most);
}

// A run measures the ceilings too. Where a neighbour on the host held them down, the engine is not to blame.
static bool ran_as_probed(const json_t *cell, struct ceilings probed) {
    static const double LEAST_SHARE = 0.9;
    return !(field_number(cell, "ceilings.read_gbs") < LEAST_SHARE * probed.read_gbs ||
             field_number(cell, "ceilings.int8_gops") < LEAST_SHARE * probed.gops[ARITHMETIC_INT8]);
}

static bool add_cell(struct fit_inputs *inputs, const struct hardware *probed, const json_t *record,
                     const json_t *cell, struct source_name source, bool is_check, struct error *reason) {
    const json_t *contender = cell_contender(record, cell);
    struct query query = {.phase = field_equals(cell, "phase", "decode") ? PHASE_DECODE : PHASE_PREFILL,
                          .threads = count_at(cell, "threads", MAX_THREADS),
                          .depth = count_at(cell, "depth", MAX_TOKENS),
                          .tokens = count_at(cell, "tokens", MAX_TOKENS),
                          .sequences = count_at(cell, "parallel", MAX_SEQUENCES),
                          .batch = count_at(record, "workload.batch", MAX_TOKENS),
                          .kv = field_equals(cell, "kv", "q8_0") ? KV_Q8_0 : KV_F16};
    if (!(field_number(cell, "tok_s.median") > 0 && field_equals(cell, "tok_s.source", "measured")) ||
        field_number(cell, "prefix") > 0)
        return FAIL(reason, STATUS_BAD_INPUT, "not a plain measured speed");
    if (cell_is_disturbed(cell)) return FAIL(reason, STATUS_BAD_INPUT, "other work or paging disturbed it");
    if (!is_check && !ran_as_probed(cell, hardware_ceilings(probed, query.threads)))
        return FAIL(reason, STATUS_BAD_INPUT,
                    "the machine's ceilings were lower in that run than in the probe");
    if (!engine_kind_of(field_text(contender, "engine.name"), &query.engine))
        return FAIL(reason, STATUS_BAD_INPUT, "the engine is not modelled");
    const char *shown = field_text(contender, "model.name");
    char *name = format_text("%.*s", (int)strcspn(shown, " "), shown);
    struct subject subject;
    bool opened = subject_open(&subject, name, count_at(contender, "model.layers_run", INT16_MAX), 0, reason);
    if (opened) {
        observe(inputs, &subject, probed, query, field_number(cell, "tok_s.median"), source, is_check);
        merge_last_with_repeat(&inputs->observations);
    }
    subject_close(&subject);
    free(name);
    return opened;
}

// A shared host's bandwidth drifts over minutes, so the probe that says most about a run is the last before
// it.
static const json_t *last_probe_before(const json_t *run, const json_t *found) {
    const json_t *last = NULL, *entry;
    size_t index;
    json_array_foreach (found, index, entry) {
        const char *started = field_text(entry, "record.started");
        if (field_equals(entry, "record.kind", "probe") &&
            strcmp(started, field_text(run, "record.started")) <= 0 &&
            strcmp(started, field_text(last, "record.started")) >= 0)
            last = entry;
    }
    return last;
}

static bool find_machine(struct fit_inputs *inputs, const json_t *run, const json_t *found,
                         struct hardware *probed, struct error *error) {
    if (inputs->probed) {
        *probed = *inputs->probed;
        return true;
    }
    const json_t *entry = last_probe_before(run, found);
    if (!entry)
        return FAIL(
            error, STATUS_BAD_INPUT,
            "%s is a run record, which needs --machine PROBE.json, or its folder with an earlier probe",
            field_text(run, "path"));
    json_array_append(inputs->probes, field_at(entry, "record"));
    if (hardware_from_probe(field_at(entry, "record"), probed, error)) return true;
    error_prefix(error, field_text(entry, "path"));
    return false;
}

// `run` is an entry of `found`.
static bool add_run(struct fit_inputs *inputs, const json_t *run, const json_t *found, bool is_check,
                    struct error *error) {
    const json_t *record = field_at(run, "record");
    const char *path = field_text(run, "path");
    struct hardware probed;
    if (!find_machine(inputs, run, found, &probed, error)) return false;
    if (!fields_match(record, probed.probe, (const char *const[]){"machine.cpu", NULL}))
        return FAIL(error, STATUS_BAD_INPUT, "%s was taken on another CPU than the probe", path);
    size_t index;
    const json_t *cell;
    json_array_foreach (field_at(record, "cells"), index, cell) {
        struct source_name source;
        struct error reason;
        snprintf(source.text, sizeof source.text, "%.70s:%zu", basename(path), index);
        if (!add_cell(inputs, &probed, record, cell, source, is_check, &reason))
            pass_over(inputs, source, reason.message);
    }
    return true;
}

static bool add_records(struct fit_inputs *inputs, const char *path, bool is_check, struct error *error) {
    json_t *found = json_array();
    bool added = records_find(path, found, error);
    for (size_t index = 0; added && index < json_array_size(found); index++) {
        const json_t *entry = json_array_get(found, index);
        if (field_equals(entry, "record.kind", "run")) added = add_run(inputs, entry, found, is_check, error);
    }
    json_decref(found);
    return added;
}

bool fit_inputs_add(struct fit_inputs *inputs, const char *path, bool is_check, struct error *error) {
    const char *ending = path ? strrchr(path, '.') : NULL;
    struct stat status;
    bool holds_records = (ending && strcasecmp(ending, ".json") == 0) ||
                         (path && stat(path, &status) == 0 && S_ISDIR(status.st_mode));
    return holds_records ? add_records(inputs, path, is_check, error)
                         : add_published(inputs, path, is_check, error);
}
