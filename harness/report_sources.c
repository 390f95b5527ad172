#include "harness/report_sources.h"

#include <string.h>

#include "engine/model/model.h"
#include "harness/advice/advice.h"
#include "harness/claims/judge.h"
#include "harness/run/journal.h"
#include "results/evidence.h"
#include "results/record.h"

static const char DEFAULT_MODEL[] = "qwen3-30b-a3b:q4_k_m";

json_t *records_load_all(struct text_list paths, struct error *error) {
    json_t *found = json_array(), *records = json_array(), *entry = NULL;
    bool loaded = true;
    for (int index = 0; loaded && index < paths.count; index++) {
        size_t before = json_array_size(found);
        loaded = records_find(paths.values[index], found, error) &&
                 (json_array_size(found) > before ||
                  FAIL(error, STATUS_BAD_INPUT, "%s: holds no record", paths.values[index]));
    }
    size_t index = 0;
    json_array_foreach (found, index, entry) json_array_append(records, field_at(entry, "record"));
    json_decref(found);
    if (loaded) return records;
    json_decref(records);
    return NULL;
}

static bool has_kind(const json_t *records, const char *kind) {
    for (size_t index = 0; index < json_array_size(records); index++)
        if (field_equals(json_array_get(records, index), "kind", kind)) return true;
    return false;
}

static bool is_catalogue_model(const char *name) {
    size_t length = strcspn(name, ":");
    bool has_model = false, has_quantisation = false;
    for (int index = 0; name[length] && catalogue_model_at(index); index++)
        has_model |= strlen(catalogue_model_at(index)) == length &&
                     !strncasecmp(catalogue_model_at(index), name, length);
    for (int index = 0; has_model && catalogue_quantisation_at(index); index++)
        has_quantisation |= !strcasecmp(catalogue_quantisation_at(index), name + length + 1);
    return has_quantisation;
}

const char *records_advisable_model(const json_t *records) {
    static const char *const other_jobs[] = {"advise", "fleet", "job", "gate", "kernels", "compare"};
    for (int index = 0; index < COUNT_OF(other_jobs); index++)
        if (has_kind(records, other_jobs[index])) return NULL;
    json_t *sorted = records_by_age(records), *record = NULL;
    const char *model = NULL;
    bool has_only_probes = true;
    size_t index = 0;
    json_array_foreach (sorted, index, record) {
        const char *name = field_text(json_array_get(field_at(record, "contenders"), 0), "model.name");
        if (is_catalogue_model(name)) model = name;
        has_only_probes &= field_equals(record, "kind", "probe");
    }
    json_decref(sorted);
    return has_only_probes ? DEFAULT_MODEL : model;
}

bool records_add_advice(json_t *records, const struct advice_request *request, struct error *error) {
    const char *words[] = {
        "moebench advise", "-m", request->model, "--engine", engine_kind_names[request->engine], "RECORDS"};
    struct journal journal = {0};
    journal_open(&journal, "advise", NULL, COUNT_OF(words) - !json_array_size(records), (char **)words);
    bool made = advice_make(journal.record, request, records, error);
    if (made) json_array_append(records, journal.record);
    journal_close(&journal);
    return made;
}

bool records_add_claims(json_t *records, struct error *error) {
    return has_kind(records, "claims") || json_array_append_new(records, claims_builtin_record(error)) == 0;
}
