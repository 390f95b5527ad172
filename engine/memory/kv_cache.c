#include "engine/memory/memory.h"

#include <stdlib.h>
#include <string.h>

#include "common/memory.h"
#include "engine/model/model.h"

enum { SAMPLE_ROWS = 4 * PAGE_POSITIONS };

int kv_foldable_layers(const struct hparams *hparams) {
    int count = 0;
    for (int layer = 0; layer < hparams->layers; layer++) count += !layer_window(hparams, layer);
    return count;
}

static int pages_needed(const struct context_size *size, int window) {
    int64_t ring = divide_up((int64_t)window + MAX(size->batch, size->rewind), PAGE_POSITIONS) + 1;
    int64_t all = divide_up(size->positions, PAGE_POSITIONS);
    return (int)(window ? MIN(ring, all) : all);
}

uint64_t kv_cache_bytes(const struct hparams *hparams, const struct context_size *size, int held) {
    double pages =
        (double)held * pages_needed(size, 0) +
        (double)(hparams->layers - kv_foldable_layers(hparams)) * pages_needed(size, hparams->window);
    double bytes =
        pages * size->sequences * hparams->kv_heads * PAGE_POSITIONS * cache_row_bytes(hparams, size->kv);
    return (uint64_t)MIN(bytes, 0x1p62); // beyond any machine, and safe to add to
}

bool kv_cache_open(struct kv_cache *cache, const struct hparams *hparams, const struct context_size *size,
                   uint64_t budget_bytes, const struct numa_plan *numa, struct error *error) {
    *cache = (struct kv_cache){.hparams = hparams,
                               .kv = size->kv,
                               .sequences = size->sequences,
                               .row_bytes = cache_row_bytes(hparams, size->kv),
                               .nodes = numa_arena_readers(numa).nodes,
                               .layers = allocate(hparams->layers, sizeof *cache->layers)};
    int held = kv_foldable_layers(hparams), full = 0;
    while (held > 1 && kv_cache_bytes(hparams, size, held) > budget_bytes) held--;

    int *held_layers = allocate(held, sizeof *held_layers);
    size_t pages = 0;
    for (int layer = 0; layer < hparams->layers; layer++) {
        int window = layer_window(hparams, layer);
        if (!window && full >= held) {
            cache->layers[layer] = cache->layers[held_layers[full++ % held]];
            cache->layers[layer].is_folded = true;
            continue;
        }
        if (!window) held_layers[full++] = layer;
        cache->layers[layer] = (struct kv_layer){.first_page = pages, .pages = pages_needed(size, window)};
        pages += (size_t)size->sequences * hparams->kv_heads * cache->layers[layer].pages;
    }
    free(held_layers);
    for (int node = 0; node < cache->nodes; node++)
        arena_take(&cache->arenas[node], divide_up(pages, cache->nodes) * PAGE_POSITIONS * cache->row_bytes);
    return numa_open_arenas(numa, cache->arenas, error);
}

void kv_cache_close(struct kv_cache *cache) {
    for (int node = 0; node < cache->nodes; node++) arena_close(&cache->arenas[node]);
    free(cache->layers);
}

static size_t first_page(const struct kv_cache *cache, int layer, int sequence, int head) {
    const struct kv_layer *pages = &cache->layers[layer];
    return pages->first_page + (size_t)(sequence * cache->hparams->kv_heads + head) * pages->pages;
}

int kv_cache_first_node(const struct kv_cache *cache, int layer, int sequence, int head) {
    return (int)(first_page(cache, layer, sequence, head) % cache->nodes);
}

uint8_t *kv_cache_row(const struct kv_cache *cache, int layer, int sequence, int head, int position) {
    size_t dealt =
        first_page(cache, layer, sequence, head) + position / PAGE_POSITIONS % cache->layers[layer].pages;
    return cache->arenas[dealt % cache->nodes].base +
           (dealt / cache->nodes * PAGE_POSITIONS + position % PAGE_POSITIONS) * cache->row_bytes;
}

struct filling {
    const struct kv_cache *cache;
    const uint8_t *samples; // [SAMPLE_ROWS + PAGE_POSITIONS] rows
    int depth;
};

static void fill_pages(struct worker *worker, void *argument) {
    const struct filling *filling = argument;
    const struct kv_cache *cache = filling->cache;
    int heads = cache->hparams->kv_heads;
    for (int layer = 0; layer < cache->hparams->layers; layer++) {
        if (cache->layers[layer].is_folded) continue;
        int pages = (int)MIN(cache->layers[layer].pages, divide_up(filling->depth, PAGE_POSITIONS));
        struct range mine = even_part(cache->sequences * heads * pages, worker->index, worker->count);
        for (int task = mine.first; task < mine.end; task++) {
            int run = task / pages;
            memcpy(kv_cache_row(cache, layer, run / heads, run % heads, task % pages * PAGE_POSITIONS),
                   filling->samples + random_at(layer, task) % SAMPLE_ROWS * cache->row_bytes,
                   (size_t)PAGE_POSITIONS * cache->row_bytes);
        }
    }
}

void kv_cache_fill(const struct kv_cache *cache, const struct kernels *kernels, struct team *team,
                   int depth) {
    const struct hparams *hparams = cache->hparams;
    int key_size = cached_key_size(hparams), size = key_size + hparams->value_size;
    uint8_t *samples = allocate(SAMPLE_ROWS + PAGE_POSITIONS, cache->row_bytes);
    float *values = allocate(size, sizeof *values);
    for (int row = 0; row < SAMPLE_ROWS + PAGE_POSITIONS; row++) {
        for (int index = 0; index < size; index++) values[index] = random_normal(row, index);
        kv_row_store(hparams, kernels, cache->kv, values, values + key_size,
                     samples + (size_t)row * cache->row_bytes);
    }
    team_run(team, fill_pages, &(struct filling){cache, samples, depth});
    free(values);
    free(samples);
}

void kv_row_store(const struct hparams *hparams, const struct kernels *kernels, enum kv_type kv,
                  const float *key, const float *value, uint8_t *row) {
    kernels->store_kv(kv, key, cached_key_size(hparams), row);
    if (!hparams->kv_rank)
        kernels->store_kv(kv, value, hparams->value_size, row + kv_vector_bytes(kv, hparams->key_size));
}

bool kv_cache_still_holds(const struct kv_cache *cache, int length, int longest) {
    int window = layer_window(cache->hparams, 0);
    return !window || longest - MAX(0, length - window) <= (int64_t)cache->layers[0].pages * PAGE_POSITIONS;
}
