#include "results/kinds/inspection.h"

// clang-format off
SCHEMA(model_outline,
    FIELD(model_outline, name, REQUIRED),
    FIELD(model_outline, architecture, ALWAYS),
    FIELD(model_outline, layers, ALWAYS),
    FIELD(model_outline, layers_run, ALWAYS),
    FIELD(model_outline, hidden, ALWAYS),
    FIELD(model_outline, vocabulary, ALWAYS),
    FIELD(model_outline, experts, ALWAYS),
    FIELD(model_outline, experts_used, ALWAYS),
    FIELD(model_outline, shared_experts, ALWAYS),
    FIELD(model_outline, kv_rank, ALWAYS),
    FIELD(model_outline, trained_context, ALWAYS));

SCHEMA(type_bytes, FIELD(type_bytes, type, REQUIRED), FIELD(type_bytes, bytes, REQUIRED));

SCHEMA(token_cost,
    FIELD(token_cost, bytes_per_token, ALWAYS),
    FIELD(token_cost, operations_per_token, ALWAYS),
    FIELD(token_cost, prefill_operations_per_token, ALWAYS));

SCHEMA(operator_cost,
    FIELD_ENUM(operator_cost, name, operator_names, REQUIRED),
    FIELD_STRUCT(operator_cost, cost, token_cost, FLATTEN));

SCHEMA(inspection,
    FIELD_ENUM(inspection, source, source_names, REQUIRED),
    FIELD_STRUCT(inspection, model, model_outline, REQUIRED),
    FIELD(inspection, rough, OPTIONAL),
    FIELD(inspection, parameters, ALWAYS),
    FIELD(inspection, active_parameters, ALWAYS),
    FIELD(inspection, weight_bytes, ALWAYS),
    FIELD(inspection, expert_bytes, ALWAYS),
    FIELD_MAP(inspection, bytes_by_type, type_bytes, ALWAYS),
    FIELD(inspection, depth, ALWAYS),
    FIELD(inspection, parallel, ALWAYS),
    FIELD(inspection, kv, ALWAYS),
    FIELD(inspection, kv_bytes, ALWAYS),
    FIELD(inspection, recurrent_state_bytes, OPTIONAL),
    FIELD(inspection, separate_value_bytes, ALWAYS),
    FIELD_STRUCT(inspection, total, token_cost, FLATTEN),
    FIELD(inspection, batch, ALWAYS),
    FIELD_LIST(inspection, operators, operator_cost, ALWAYS),
    FIELD(inspection, whole_bytes, ALWAYS),
    FIELD(inspection, budget_bytes, ALWAYS),
    FIELD(inspection, fits_in_memory, REQUIRED),
    FIELD(inspection, can_run, REQUIRED),
    FIELD(inspection, reason, OPTIONAL),
    FIELD_STRUCT(inspection, fold, fold, OPTIONAL));

SCHEMA(hit_rates,
    FIELD_ENUM(hit_rates, source, source_names, REQUIRED),
    FIELD(hit_rates, cache_bytes, ALWAYS),
    FIELD(hit_rates, bytes_per_token, ALWAYS),
    FIELD(hit_rates, lru, ALWAYS),
    FIELD(hit_rates, scan_resistant, ALWAYS),
    FIELD_LIST(hit_rates, classes, read_class, ALWAYS));

SCHEMA(cached_model, FIELD(cached_model, name, REQUIRED));

SCHEMA(cache_estimate,
    FIELD_STRUCT(cache_estimate, model, cached_model, REQUIRED),
    FIELD(cache_estimate, cpu, ALWAYS),
    FIELD(cache_estimate, threads, ALWAYS),
    FIELD(cache_estimate, l3_domains, ALWAYS),
    FIELD(cache_estimate, depth, ALWAYS),
    FIELD(cache_estimate, kv, ALWAYS),
    FIELD(cache_estimate, routing, ALWAYS),
    FIELD_STRUCT(cache_estimate, hit_rate, hit_rates, REQUIRED),
    FIELD_STRUCT(cache_estimate, hit_rate_unpinned, hit_rates, OPTIONAL));
// clang-format on

SCHEMA_AS(inspect_record, record, (), FIELD_POINTER(record, inspection, inspection, FLATTEN));
SCHEMA_AS(cache_record, record, (), FIELD_POINTER(record, cache, cache_estimate, FLATTEN));
