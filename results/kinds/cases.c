#include "results/kinds/cases.h"

const char *const side_names[SIDE_COUNT] = {"base", "head"};
const char *const case_verdict_names[CASE_VERDICT_COUNT] = {
    "failed", "slower", "inconclusive", "faster", "base_only", "head_only", "skipped", "same", "ok"};
const char *const time_unit_names[TIME_UNIT_COUNT] = {"call", "token"};
const char *const kernel_data_names[KERNEL_DATA_COUNT] = {"hot", "dram"};
const char *const kernel_limit_names[KERNEL_LIMIT_COUNT] = {NULL, "memory", "cache", "compute"};
static const char *const side_seconds_keys[SIDE_COUNT] = {"base_seconds", "head_seconds"};

int cases_count(const struct cases *cases, enum case_verdict verdict) {
    int count = 0;
    FOR_EACH (result, cases->results) count += result->verdict == verdict;
    return count;
}

// What a kind's table lacks is blank too.
static void clear_result(void *result) { schema_clear(&case_result_schema, result); }

static void clear_cases(void *value) {
    struct cases *cases = value;
    cases->model_resolution_percent = cases->seconds = NAN;
}

// clang-format off
#define RESULT_FIELDS \
    FIELD(case_result, name, REQUIRED), \
    FIELD_ENUM(case_result, verdict, case_verdict_names, REQUIRED), \
    FIELD(case_result, reason, OPTIONAL)

#define KERNEL_FIELDS \
    FIELD(case_result, operation, ALWAYS), \
    FIELD(case_result, type, ALWAYS), \
    FIELD(case_result, shape, ALWAYS), \
    FIELD(case_result, tokens, ALWAYS), \
    FIELD_ENUM(case_result, from, kernel_data_names, REQUIRED), \
    FIELD(case_result, isa, ALWAYS), \
    FIELD_STRUCT(case_result, seconds, estimate, OPTIONAL), \
    FIELD_STRUCT_AS(case_result, work, operator_work, operation_counts, ALWAYS, .key = "operations"), \
    FIELD(case_result, work.bytes, OR_ZERO), \
    FIELD(case_result, distance, ALWAYS), \
    FIELD(case_result, gbs, OPTIONAL), \
    FIELD(case_result, gops, NULLABLE), \
    FIELD(case_result, ceiling_share, NULLABLE), \
    FIELD_ENUM(case_result, ceiling, kernel_limit_names, OPTIONAL)

#define CHANGE_FIELDS \
    FIELD_ENUM(case_result, objection, objection_names, OPTIONAL), \
    FIELD_ENUM(case_result, per, time_unit_names, OPTIONAL), \
    FIELD_EACH_STRUCT(case_result, side_seconds, estimate, side_seconds_keys, FLATTEN), \
    FIELD_STRUCT(case_result, time_ratio, estimate, OPTIONAL), \
    FIELD(case_result, detectable_percent, ALWAYS), \
    FIELD(case_result, rounds, OPTIONAL), \
    FIELD(case_result, pairs, OPTIONAL), \
    FIELD_POINTER(case_result, culprit, culprit, OPTIONAL, .key = "operator")

SCHEMA_AS(operation_counts, operator_work, (), FIELD_EACH(operator_work, operations, arithmetic_names, FLATTEN | ALWAYS | OR_ZERO));
SCHEMA(culprit, FIELD_ENUM(culprit, name, operator_names, REQUIRED), FIELD(culprit, added_percent, REQUIRED));

SCHEMA(case_result, RESULT_FIELDS, KERNEL_FIELDS, CHANGE_FIELDS);
SCHEMA_AS(kernel_result, case_result, (.clear = clear_result), RESULT_FIELDS, KERNEL_FIELDS);
SCHEMA_AS(change_result, case_result, (.clear = clear_result), RESULT_FIELDS, CHANGE_FIELDS);

#define VERDICT_FIELDS(table) \
    ROW(cases, results, HOLDS_LIST, NESTED(*MEMBER(cases, results).values, case_result, table), .traits = REQUIRED, .key = "cases"), \
    FIELD_ENUM(cases, verdict, case_verdict_names, REQUIRED), \
    FIELD(cases, summary, ALWAYS)

#define SIDE_FIELDS(table) \
    FIELD_STRUCT_AS(cases, sides[BASE], side_facts, table, REQUIRED, .key = "base"), \
    FIELD_STRUCT_AS(cases, sides[HEAD], side_facts, table, REQUIRED, .key = "head"), \
    FIELD(cases, margin_percent, REQUIRED), \
    FIELD(cases, resolution_percent, REQUIRED)

#define BODY_FIELD(table) ROW(record, cases, HOLDS_POINTER, NESTED(*MEMBER(record, cases), cases, table), .traits = FLATTEN)

SCHEMA_AS(kernels_workload, case_workload, (),
    FIELD(case_workload, threads, REQUIRED | ALIKE),
    FIELD_VALUES(case_workload, isas, REQUIRED | ALIKE));

SCHEMA(kernel_ceilings,
    FIELD_ENUM(kernel_ceilings, source, source_names, REQUIRED),
    FIELD(kernel_ceilings, of.read_gbs, ALWAYS | OR_ZERO),
    FIELD(kernel_ceilings, of.working_set_gbs, ALWAYS | OR_ZERO, .key = "cache_gbs"),
    FIELD_EACH(kernel_ceilings, of.gops, gops_keys, FLATTEN | NULLABLE | OR_ZERO));

SCHEMA_AS(kernels_body, cases, (.clear = clear_cases),
    FIELD_STRUCT_AS(cases, workload, case_workload, kernels_workload, REQUIRED),
    FIELD_VALUES(cases, variants, ALWAYS),
    FIELD_VALUES(cases, warnings, ALWAYS),
    FIELD_STRUCT(cases, ceiling, kernel_ceilings, REQUIRED),
    VERDICT_FIELDS(kernel_result));

SCHEMA_AS(gate_workload, case_workload, (),
    FIELD(case_workload, threads, REQUIRED | ALIKE),
    FIELD(case_workload, model, REQUIRED | ALIKE),
    FIELD(case_workload, layers, REQUIRED | ALIKE));

SCHEMA_AS(gate_side, side_facts, (),
    FIELD(side_facts, program, ALWAYS),
    FIELD_STRUCT(side_facts, build, build, OPTIONAL),
    FIELD_STRUCT(side_facts, engine, engine_facts, OPTIONAL),
    FIELD(side_facts, warning, OPTIONAL));

SCHEMA_AS(gate_body, cases, (),
    FIELD_STRUCT_AS(cases, workload, case_workload, gate_workload, REQUIRED),
    SIDE_FIELDS(gate_side),
    FIELD(cases, model_resolution_percent, REQUIRED),
    FIELD(cases, seed, ALWAYS),
    FIELD(cases, budget_seconds, ALWAYS),
    FIELD(cases, seconds, ALWAYS),
    FIELD(cases, rounds, ALWAYS),
    VERDICT_FIELDS(change_result));

SCHEMA_AS(compare_side, side_facts, (),
    FIELD(side_facts, is_virtual, REQUIRED, .key = "virtual"),
    FIELD(side_facts, is_unfinished, OPTIONAL, .key = "unfinished"),
    FIELD(side_facts, had_other_load, OPTIONAL, .key = "other_load"),
    FIELD_ENUM(side_facts, kind, record_kind_names, REQUIRED),
    FIELD(side_facts, started, ALWAYS),
    FIELD(side_facts, label, ALWAYS),
    FIELD(side_facts, revision, ALWAYS));

SCHEMA_AS(compare_body, cases, (.clear = clear_cases),
    SIDE_FIELDS(compare_side),
    FIELD(cases, run_noise_percent, ALWAYS),
    FIELD_VALUES(cases, differences, REQUIRED),
    VERDICT_FIELDS(change_result));

SCHEMA_AS(kernels_record, record, (), MACHINE_FIELDS, BODY_FIELD(kernels_body));
SCHEMA_AS(gate_record, record, (), MACHINE_FIELDS, BODY_FIELD(gate_body));
SCHEMA_AS(compare_record, record, (), FIELD(record, machine.simulated_topology, OPTIONAL), BODY_FIELD(compare_body));
// clang-format on
