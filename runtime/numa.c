#include "runtime/runtime.h"

enum { MOST_SAMPLED_PAGES = 4096 }; // a share of one half is then right to 0.02

struct numa_plan numa_plan_for(const struct topology *topology, enum numa_policy policy,
                               const struct placement *placement) {
    return (struct numa_plan){topology, policy, placement_node_threads(placement)};
}

struct node_threads numa_arena_readers(const struct numa_plan *plan) {
    if (plan->policy == NUMA_SPLIT) return plan->threads;
    return (struct node_threads){1, {0, plan->threads.before[plan->threads.nodes]}};
}

static node_set nodes_of_arena(const struct numa_plan *plan, int arena) {
    if (plan->policy == NUMA_SPLIT) return 1U << arena;
    node_set nodes = 0;
    for (int node = 0; node < plan->threads.nodes && !(nodes && plan->policy == NUMA_LOCAL); node++)
        if (range_length(threads_on_node(&plan->threads, node))) nodes |= 1U << node;
    return nodes;
}

bool numa_open_arenas(const struct numa_plan *plan, struct arena *arenas, struct error *error) {
    for (int index = 0, count = numa_arena_readers(plan).nodes; index < count; index++) {
        struct arena *arena = &arenas[index];
        if (!arena_open(arena, plan->topology, -1, arena->used, error)) return false;
        topology_bind_memory(plan->topology, arena->base, arena->capacity, nodes_of_arena(plan, index));
    }
    return true;
}

void numa_touch_arenas(const struct numa_plan *plan, const struct arena *arenas,
                       const struct worker *worker) {
    for (int index = 0, count = numa_arena_readers(plan).nodes; index < count; index++) {
        node_set nodes = nodes_of_arena(plan, index);
        struct range touchers = threads_on_node(worker->nodes, __builtin_ctz(nodes));
        if (__builtin_popcount(nodes) > 1 || !range_length(touchers))
            touchers = (struct range){0, worker->count};
        if (worker->index >= touchers.first && worker->index < touchers.end)
            arena_touch(&arenas[index], worker->index - touchers.first, range_length(touchers));
    }
}

struct residence numa_intended(const struct numa_plan *plan, int arena) {
    struct residence intended = {0};
    node_set nodes = nodes_of_arena(plan, arena);
    for (int node = 0; node < MAX_NODES; node++)
        intended.on_node[node] = (double)(nodes >> node & 1) / __builtin_popcount(nodes);
    return intended;
}

// One page at random from each stretch, since a fixed stride could fall in step with the interleaving.
bool numa_locate(const struct topology *topology, const struct arena *arena, struct residence *found,
                 struct error *error) {
    *found = (struct residence){0};
    int samples = (int)MIN(MOST_SAMPLED_PAGES, divide_up((int64_t)arena->used, SMALLEST_PAGE_BYTES));
    for (int sample = 0, node; sample < samples; sample++) {
        size_t stretch = arena->used / samples, offset = sample * stretch + random_at(0, sample) % stretch;
        if (!topology_find_page(topology, arena->base + offset, &node, error)) return false;
        if (node >= 0) found->on_node[node]++;
    }
    for (int node = 0; samples && node < MAX_NODES; node++) found->on_node[node] /= samples;
    return true;
}
