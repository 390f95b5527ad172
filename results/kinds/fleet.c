#include "results/kinds/fleet.h"

static const char *const fleet_verdict_names[FLEET_VERDICT_COUNT] = {"even", "uneven", "faults",
                                                                     "inconclusive"};
const char *const node_status_names[NODE_STATUS_COUNT] = {"ok",     "outlier",   "unmatched",   "incomplete",
                                                          "failed", "timed_out", "inconclusive"};
const char *const fleet_unit_names[FLEET_UNIT_COUNT] = {"GB/s", "GOPS", "tok/s", "ns"};
const char *const job_state_names[JOB_STATE_COUNT] = {"submitted", "done", "failed", "timed_out"};

// clang-format off
SCHEMA(outlier,
    FIELD(outlier, name, REQUIRED, .key = "figure"),
    FIELD_ENUM(outlier, unit, fleet_unit_names, REQUIRED),
    FIELD(outlier, value, REQUIRED),
    FIELD(outlier, typical, ALWAYS),
    FIELD(outlier, shortfall, REQUIRED));

SCHEMA(fact,
    FIELD(fact, name, REQUIRED, .key = "fact"),
    FIELD(fact, text, REQUIRED, .key = "value"),
    FIELD(fact, other, REQUIRED, .key = "usual"));

SCHEMA(fleet_node,
    FIELD(fleet_node, name, REQUIRED),
    FIELD(fleet_node, cpu, ALWAYS),
    FIELD(fleet_node, probes, ALWAYS),
    FIELD_LIST(fleet_node, outliers, outlier, REQUIRED),
    FIELD_LIST(fleet_node, differences, fact, ALWAYS),
    FIELD_LIST(fleet_node, set_aside, set_aside, OPTIONAL),
    FIELD_ENUM(fleet_node, status, node_status_names, REQUIRED),
    FIELD(fleet_node, reason, OPTIONAL));

SCHEMA(node_value, FIELD(node_value, name, REQUIRED), FIELD(node_value, value, REQUIRED));

SCHEMA(fleet_figure,
    FIELD(fleet_figure, title, REQUIRED),
    FIELD(fleet_figure, cpu, ALWAYS),
    FIELD_ENUM(fleet_figure, unit, fleet_unit_names, REQUIRED),
    FIELD_ENUM(fleet_figure, source, source_names, REQUIRED),
    FIELD(fleet_figure, typical, ALWAYS),
    FIELD(fleet_figure, worst, ALWAYS),
    FIELD(fleet_figure, best, ALWAYS),
    FIELD(fleet_figure, uneven, REQUIRED),
    FIELD_MAP(fleet_figure, values, node_value, REQUIRED));

SCHEMA(fleet,
    FIELD(fleet, tolerance_percent, REQUIRED),
    FIELD_ENUM(fleet, verdict, fleet_verdict_names, REQUIRED),
    FIELD_LIST(fleet, nodes, fleet_node, REQUIRED),
    FIELD_LIST(fleet, figures, fleet_figure, REQUIRED),
    FIELD_VALUES(fleet, unreadable, ALWAYS));

SCHEMA(fleet_job,
    FIELD_ENUM(fleet_job, state, job_state_names, REQUIRED),
    FIELD(fleet_job, runs_model, REQUIRED),
    FIELD(fleet_job, reason, OPTIONAL));

SCHEMA_AS(fleet_record, record, (), FIELD(record, machine.simulated_topology, OPTIONAL), FIELD_POINTER(record, fleet, fleet, REQUIRED));
SCHEMA_AS(job_record, record, (), FIELD_POINTER(record, job, fleet_job, FLATTEN));
// clang-format on
