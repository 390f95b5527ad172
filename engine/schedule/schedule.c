#include "engine/schedule/schedule.h"

// A node's workers keep to its memory unless that gives each this much more than an even share: about what
// reading from another node costs instead.
static const double MOST_LOCAL_LOAD = 1.25;

static bool can_stay_local(const struct division *division) {
    int workers = division->worker->count;
    double most = MOST_LOCAL_LOAD * (double)division->before[division->nodes].cost / workers;
    for (int node = 0; node < division->nodes; node++)
        if ((double)(division->before[node + 1].cost - division->before[node].cost) >
            most * range_length(threads_on_node(division->worker->nodes, node)))
            return false;
    return division->before[division->nodes].workers == workers;
}

struct division division_make(struct worker *worker, struct lot *lots, int nodes, int lots_per_node) {
    struct division division = {worker, lots, nodes, lots_per_node, .crews = nodes};
    int64_t cost = 0;
    for (int node = 0; node < nodes; node++) {
        for (struct lot *end = lots + lots_per_node; lots < end; lots++) {
            lots->middle = cost + (lots->items ? lots->unit_cost / 2 : 0);
            cost += lots->unit_cost * lots->units * lots->items;
            division.items += lots->items;
        }
        division.before[node + 1].cost = cost;
        division.before[node + 1].workers = threads_on_node(worker->nodes, node).end;
    }
    if (can_stay_local(&division)) return division;
    division.crews = 1;
    division.before[1].cost = cost;
    division.before[1].workers = worker->count;
    return division;
}

// A unit belongs to the stretch that holds its middle. The stretch after the last starts at the end.
static int64_t stretch_start(const struct division *division, int worker) {
    int crew = 0;
    while (crew < division->crews && division->before[crew + 1].workers <= worker) crew++;
    int64_t start = division->before[crew].cost;
    if (crew == division->crews) return start;
    int first = division->before[crew].workers;
    return start + (division->before[crew + 1].cost - start) * (worker - first) /
                       (division->before[crew + 1].workers - first);
}

static int owner_of(const struct division *division, int64_t position) {
    int crew = 0;
    while (division->before[crew + 1].cost <= position) crew++;
    int64_t start = division->before[crew].cost;
    int first = division->before[crew].workers;
    return first + (int)(((position - start + 1) * (division->before[crew + 1].workers - first) - 1) /
                         (division->before[crew + 1].cost - start));
}

// Counted over all the lot's items.
static int units_before(const struct lot *lot, int64_t position) {
    return (int)MIN(divide_up(MAX(0, position - lot->middle), lot->unit_cost), lot->items * lot->units);
}

struct piece division_piece(const struct division *division, int node, int lot, int item, int unit) {
    const struct lot *own = division_lot(division, node, lot);
    int before = item * own->units,
        owner = owner_of(division, own->middle + (before + unit) * own->unit_cost);
    int end = MIN(own->units, units_before(own, stretch_start(division, owner + 1)) - before);
    int slot = end - unit == own->units ? UNCUT : SLOTS_PER_WORKER * owner + (unit == 0);
    return (struct piece){node, lot, {item, item + 1}, {unit, end}, slot};
}

static int last_lot_from(const struct division *division, int64_t position) {
    int low = 0, high = division->nodes * division->lots_per_node - 1;
    while (low < high) {
        int middle = (low + high + 1) / 2;
        if (division->lots[middle].middle <= position)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

struct span {
    int64_t first, end;
};

// Runs those pieces of a stretch that start within `task`.
static void run_task(const struct division *division, struct span stretch, struct span task, piece_job *job,
                     void *state) {
    int count = division->nodes * division->lots_per_node;
    for (int index = last_lot_from(division, task.first);
         index < count && division->lots[index].middle < task.end; index++) {
        const struct lot *lot = &division->lots[index];
        int unit = units_before(lot, task.first), end = units_before(lot, task.end);
        if (unit == end) continue;
        if (unit > units_before(lot, stretch.first)) unit = (int)round_up(unit, lot->units);
        int node = index / division->lots_per_node, number = index % division->lots_per_node;
        int whole_end = (int)MIN(divide_up(end, lot->units), units_before(lot, stretch.end) / lot->units);
        while (unit < end) {
            int item = unit / lot->units;
            struct piece piece = {node, number, {item, whole_end}, {0, lot->units}, UNCUT};
            if (unit % lot->units || item >= whole_end)
                piece = division_piece(division, node, number, item, unit % lot->units);
            job(state, piece);
            unit = (piece.items.end - 1) * lot->units + piece.units.end;
        }
    }
}

static int64_t task_start(struct span stretch, int task, int tasks) {
    return stretch.end - (stretch.end - stretch.first) * (tasks - task) * (tasks - task) / (tasks * tasks);
}

static struct span stretch_of(const struct division *division, int worker) {
    return (struct span){stretch_start(division, worker), stretch_start(division, worker + 1)};
}

void division_run(const struct division *division, int most_tasks, piece_job *job, void *state) {
    struct worker *worker = division->worker;
    if (worker->count == 1 || division->items < 2 * worker->count) { // nothing worth a look at the neighbours
        struct span own = stretch_of(division, worker->index);
        run_task(division, own, own, job, state);
        return;
    }
    int tasks = MIN(most_tasks, 2 * division->items / worker->count);
    for (int task; team_next_task(worker, tasks * worker->count, &task);) {
        struct span stretch = stretch_of(division, task / tasks);
        struct span part = {task_start(stretch, task % tasks, tasks),
                            task_start(stretch, task % tasks + 1, tasks)};
        run_task(division, stretch, part, job, state);
    }
}
