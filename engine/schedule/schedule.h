// Divides one step's work among the team.
//
// The work is laid end to end, node by node, and each worker takes an equal stretch of the cost of its own
// node's part, so it reads long streams of local memory. A stretch may end inside an item, such as a panel of
// a matrix; the caller then joins that item's pieces. With fewer units than workers, some are left out.
#pragma once

#include "runtime/runtime.h"

// Equal items on one node, each of which can be cut between equal units.
struct lot {
    int items, units;
    int64_t unit_cost;
    int64_t middle; // the cost up to the middle of its first unit, which division_make fills in
};

// Only a stretch's two ends can cut an item, so a worker has two slots for the results of such pieces.
enum { SLOTS_PER_WORKER = 2, UNCUT = -1 };

// Whole items of one lot, or some units of one item.
struct piece {
    int node, lot;
    struct range items, units;
    int slot; // UNCUT, or one that no other piece has, below SLOTS_PER_WORKER * workers
};

struct division {
    struct worker *worker;
    const struct lot *lots; // [nodes][lots_per_node]
    int nodes, lots_per_node, items;
    int crews; // that each share some work: the workers of each node, or all as one
    struct {
        int64_t cost;
        int workers;
    } before[MAX_NODES + 1]; // each crew
};

// Every worker makes the same one.
struct division division_make(struct worker *worker, struct lot *lots, int nodes, int lots_per_node);

typedef void piece_job(void *state, struct piece piece);

// Runs the worker's pieces, in up to `most_tasks` ever shorter tasks, which a neighbour that is done takes
// over. That moves no cut, so results do not depend on timing. A barrier must follow.
void division_run(const struct division *division, int most_tasks, piece_job *job, void *state);

// The piece of an item that starts at `unit`: 0, or where another ends.
struct piece division_piece(const struct division *division, int node, int lot, int item, int unit);

static inline const struct lot *division_lot(const struct division *division, int node, int lot) {
    return &division->lots[node * division->lots_per_node + lot];
}
