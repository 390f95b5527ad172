#pragma once

#include "analysis/fleet/fleet.h"

struct node_measure {
    const char *title; // the same wherever the same thing was measured
    enum fleet_unit unit;
    double value, high; // only a speed has an interval; else `high` is NAN
};

// A property of the machine that could explain a slow node.
struct node_fact {
    const char *name, *text;
    double number, slack; // two facts whose numbers lie within a slack above 0 agree
};

// What its records say of a node. The newest record counts.
struct gathered_node {
    struct fleet_node of; // its status is NODE_OK until a fault is found
    struct records records;
    LIST(struct node_measure) measures;
    LIST(struct node_fact) facts;
    int compared, speeds;     // figures that it shares with others, and those of them that are cells
    bool lacks_figures;       // that most others have
    struct text_list doubted; // the titles of its figures that were set aside
    bool has_doubted_peer;    // of its CPU
    const char *open_check;   // the finding of an acceptance that could not check the order, or NULL
};

struct gathered_nodes {
    LIST_OF(struct gathered_node);
};

// In the order of their names.
struct gathered_nodes nodes_gather(struct records records);

// The first fault that is found stands.
static inline void node_set_status(struct gathered_node *node, enum node_status status, const char *reason) {
    if (node->of.status != NODE_OK) return;
    node->of.status = status;
    node->of.reason = reason;
}
