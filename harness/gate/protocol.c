#include "harness/gate/internal.h"

static const char *const action_names[WORKER_ACTION_COUNT] = {"start", "open", "sample"};

// clang-format off
SCHEMA_AS(start_request, worker_request, (),
    FIELD(worker_request, model, REQUIRED),
    FIELD(worker_request, threads, REQUIRED, .least = 1, .most = MAX_THREADS),
    FIELD(worker_request, layers, REQUIRED, .most = INT32_MAX),
    FIELD(worker_request, memory_bytes, REQUIRED, .most = 0x1p63),
    FIELD(worker_request, isa, OPTIONAL),
    FIELD(worker_request, llama_bench, OPTIONAL),
    FIELD(worker_request, flags, OPTIONAL),
    FIELD_VALUES(worker_request, lists.depths, OPTIONAL),
    FIELD_VALUES(worker_request, lists.prompt_tokens, OPTIONAL),
    FIELD_VALUES(worker_request, lists.new_tokens, OPTIONAL),
    FIELD_VALUES(worker_request, lists.parallel, OPTIONAL));

SCHEMA_AS(case_request, worker_request, (),
    FIELD(worker_request, name, OPTIONAL, .key = "case"),
    FIELD(worker_request, check, OPTIONAL));

static const struct schema *action_schema(const void *request) {
    return ((const struct worker_request *)request)->action == DO_START ? &start_request_schema : &case_request_schema;
}

SCHEMA_AS(worker_request, worker_request, (.variant = action_schema),
    FIELD_ENUM(worker_request, action, action_names, REQUIRED, .key = "do"));

SCHEMA(offered_case,
    FIELD(offered_case, name, REQUIRED),
    FIELD(offered_case, is_default, REQUIRED, .key = "default"),
    FIELD_ENUM(offered_case, per, time_unit_names, REQUIRED));

SCHEMA_AS(output_row, output_row, (.is_bare = true), FIELD_VALUES(output_row, numbers, ALWAYS));

SCHEMA(worker_reply,
    FIELD(worker_reply, protocol, OPTIONAL),
    FIELD_STRUCT(worker_reply, build, build, OPTIONAL),
    FIELD_STRUCT(worker_reply, engine, engine_facts, OPTIONAL),
    FIELD(worker_reply, warning, OPTIONAL),
    FIELD_LIST(worker_reply, cases, offered_case, OPTIONAL),
    FIELD_LIST(worker_reply, outputs, output_row, OPTIONAL),
    FIELD(worker_reply, tolerance, OPTIONAL),
    FIELD(worker_reply, seconds, OPTIONAL),
    FIELD_EACH(worker_reply, operators, operator_names, KEEPS_ZERO),
    FIELD(worker_reply, commit, OPTIONAL),
    FIELD(worker_reply, error, OPTIONAL),
    FIELD(worker_reply, status, OPTIONAL),
    FIELD(worker_reply, is_no_llama_bench, OPTIONAL));
// clang-format on
