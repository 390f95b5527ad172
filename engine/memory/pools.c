#include "engine/memory/memory.h"

#include <math.h>
#include <stdlib.h>

#include "common/memory.h"

static struct pool *pool_for(struct pools *pools, enum role role, const struct tensor *tensor) {
    for (int index = 0; index < pools->count; index++)
        if (pools->pools[index].role == role && pools->pools[index].tensor->type == tensor->type)
            return &pools->pools[index];
    pools->pools[pools->count] = (struct pool){
        .role = role,
        .tensor = tensor,
        .panels = (int)divide_up(tensor->extent.rows, PANEL_ROWS),
        .panel_bytes = panel_bytes(type_traits[tensor->type], tensor->extent.columns),
    };
    return &pools->pools[pools->count++];
}

struct pools pools_create(const struct model *model) {
    struct pools pools = {.pools = allocate((size_t)ROLE_COUNT * TYPE_COUNT, sizeof *pools.pools),
                          .matrices = allocate(1 + model->hparams.layers, sizeof *pools.matrices)};
    for (int layer = NO_LAYER; layer < model->hparams.layers; layer++)
        for (int role = 0; role_is_matrix(role); role++) {
            const struct tensor *tensor = model_tensor(model, role, layer);
            if (!tensor->stored) continue;
            bool is_shared = role == ROLE_EMBEDDING && model->ties_embeddings;
            struct pool *pool = pool_for(&pools, is_shared ? ROLE_LM_HEAD : role, tensor);
            pools.matrices[layer + 1][role] =
                (struct matrix){.pool = pool, .first_instance = pool->instances};
            if (!is_shared) pool->instances += tensor->extent.copies;
        }
    return pools;
}

void pools_free(struct pools *pools) {
    free(pools->pools);
    free(pools->matrices);
}

void pools_place(struct pools *pools, const struct memory_plan *plan, struct arena *arenas,
                 struct node_threads readers) {
    int threads = readers.before[readers.nodes];
    for (struct pool *pool = pools->pools; pool < pools->pools + pools->count; pool++) {
        pool->slots =
            (int)ceil(pool->instances / (role_is_expert(pool->role) ? plan->expert_fold : plan->layer_fold));
        pool->nodes = readers.nodes;
        for (int node = 0; node < readers.nodes; node++) {
            pool->first_panels[node + 1] =
                (int)(((int64_t)pool->panels * readers.before[node + 1] + threads / 2) / threads);
            struct range share = node_panels(pool, node);
            pool->memory[node] =
                arena_take(&arenas[node], pool->panel_bytes * (share.end - share.first) * pool->slots);
        }
    }
}
