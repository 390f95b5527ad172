// The bodies of the records of `moebench fleet`: the fleet's own, and one for each node's job.
#pragma once

#include "results/kinds/evidence.h"

enum fleet_verdict { FLEET_EVEN, FLEET_UNEVEN, FLEET_FAULTS, FLEET_INCONCLUSIVE, FLEET_VERDICT_COUNT };

enum node_status {
    NODE_OK,
    NODE_OUTLIER,
    NODE_UNMATCHED, // no other has its CPU and measurements
    NODE_INCOMPLETE,
    NODE_FAILED,
    NODE_TIMED_OUT,
    NODE_INCONCLUSIVE, // no fault shows, but figures were set aside or its acceptance was left open
    NODE_STATUS_COUNT,
};

enum fleet_unit { IN_GBS, IN_GOPS, IN_TOK_S, IN_NS, FLEET_UNIT_COUNT }; // only IN_NS is better when lower

enum job_state { JOB_SUBMITTED, JOB_DONE, JOB_FAILED, JOB_TIMED_OUT, JOB_STATE_COUNT };

extern const char *const node_status_names[NODE_STATUS_COUNT], *const fleet_unit_names[FLEET_UNIT_COUNT];
extern const char *const job_state_names[JOB_STATE_COUNT];

struct outlier {
    const char *name; // of the figure
    enum fleet_unit unit;
    double value, typical, shortfall;
};

struct fleet_node {
    const char *name, *cpu;
    int probes;
    LIST(struct outlier) outliers;
    struct facts differences; // each with the node's value, and that of most nodes
    struct set_asides set_aside;
    enum node_status status;
    const char *reason;
    bool is_unfinished; // its measurement, which is one way to be incomplete; it is not written
};

struct node_value {
    const char *name;
    double value;
};

// One measurement, over the nodes of one CPU.
struct fleet_figure {
    const char *title, *cpu;
    enum fleet_unit unit;
    enum source source;
    double typical, worst, best;
    bool uneven;
    LIST(struct node_value) values;
};

struct fleet {
    double tolerance_percent;
    enum fleet_verdict verdict;
    LIST(struct fleet_node) nodes;
    LIST(struct fleet_figure) figures;
    struct text_list unreadable;
};

struct fleet_job {
    enum job_state state;
    bool runs_model;
    const char *reason;
};
