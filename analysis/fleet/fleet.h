// The spread over a fleet, and the nodes that stand out from it. docs/fleet.md gives the rule.
#pragma once

#include "results/kinds/fleet.h"

static inline bool record_describes_node(const struct record *record) {
    return record->kind == RECORD_PROBE || record->kind == RECORD_RUN || record->kind == RECORD_JOB;
}

// Adds the nodes, the figures and the verdict to a fleet that has its tolerance and its unreadable files.
// There is at least one of `records`, and each describes a node.
void fleet_analyse(struct records records, struct record *fleet_record);
