// The model follows one line in every `stride` bytes, through a fully associative cache that much smaller.
#include <stdlib.h>

#include "analysis/explain/explain.h"

enum {
    LINES_PER_CACHE = 1024,
    MOST_SAMPLES_PER_PASS = 1 << 19,
    MOST_SAMPLES = 1 << 22,
};

struct sampled_read {
    uint64_t line : 56, read_class : 8;
};

struct domain_trace {
    double capacity; // in sampled lines
    struct sampled_read *samples;
    size_t count, room;
};

struct cache_model {
    uint64_t stride;
    size_t sample_count;
    double cache_bytes, bytes[CLASS_COUNT];
    int domain_count;
    struct domain_trace domains[];
};

struct cache_model *cache_model_create(struct cache_layout layout, double pass_bytes) {
    struct cache_model *model = allocate(1, sizeof *model + layout.count * sizeof(struct domain_trace));
    uint64_t largest = 0;
    FOR_EACH (domain, layout) largest = MAX(largest, domain->bytes);
    double stride =
        fmax(fmin((double)largest, pass_bytes) / LINES_PER_CACHE, pass_bytes / MOST_SAMPLES_PER_PASS);
    model->stride = ((uint64_t)stride / CACHE_LINE | 1) * CACHE_LINE; // odd, so as not to beat with a layout
    model->domain_count = layout.count;
    for (int index = 0; index < layout.count; index++) {
        model->domains[index].capacity = (double)layout.values[index].bytes / (double)model->stride;
        model->cache_bytes += (double)layout.values[index].bytes;
    }
    return model;
}

void cache_model_read(struct cache_model *model, int domain_index, int read_class, uint64_t address,
                      uint64_t bytes) {
    struct domain_trace *domain = &model->domains[domain_index];
    model->bytes[read_class] += (double)bytes;
    for (uint64_t line = (address + model->stride - 1) / model->stride;
         line * model->stride < address + bytes; line++) {
        if (domain->count == domain->room) {
            domain->room = 2 * domain->room + LINES_PER_CACHE;
            domain->samples = reallocate(domain->samples, domain->room, sizeof *domain->samples);
        }
        domain->samples[domain->count++] = (struct sampled_read){line, read_class};
        model->sample_count++;
    }
}

bool cache_model_is_full(const struct cache_model *model) { return model->sample_count >= MOST_SAMPLES; }

// Names each sample's line by the index of the first sample of that line.
static uint32_t *first_reads(const struct domain_trace *domain) {
    size_t buckets = 2 * domain->count;
    uint32_t *table = allocate(buckets, sizeof *table), *firsts = allocate(domain->count, sizeof *firsts);
    for (size_t index = 0; index < domain->count; index++) {
        uint64_t line = domain->samples[index].line;
        size_t bucket = random_at(0, line) % buckets;
        while (table[bucket] && domain->samples[table[bucket] - 1].line != line)
            bucket = (bucket + 1) % buckets;
        if (!table[bucket]) table[bucket] = index + 1;
        firsts[index] = table[bucket] - 1;
    }
    free(table);
    return firsts;
}

// The cache holds the lines read since time `oldest`. The first time round warms it; the second is counted.
static void replay_lru(const struct domain_trace *domain, const uint32_t *lines, double *hits) {
    size_t count = domain->count, oldest = count, held = 0;
    size_t *last_read = allocate(count, sizeof *last_read);
    for (size_t now = count; now < 3 * count; now++) {
        bool is_hit = last_read[lines[now % count]] >= oldest;
        last_read[lines[now % count]] = now;
        if (now >= 2 * count) hits[domain->samples[now % count].read_class] += is_hit;
        for (held += !is_hit; (double)held > domain->capacity; oldest++)
            held -= last_read[lines[oldest % count]] == oldest;
    }
    free(last_read);
}

// Lines are kept in order of how often they are read; those that tie for the last room share it evenly.
static void replay_scan_resistant(const struct domain_trace *domain, const uint32_t *lines, double *hits) {
    uint32_t *reads = allocate(domain->count, sizeof *reads), most = 0;
    for (size_t index = 0; index < domain->count; index++) {
        reads[lines[index]]++;
        most = MAX(most, reads[lines[index]]);
    }
    double *kept = allocate(most + 1, sizeof *kept), room = domain->capacity; // by the number of reads
    for (size_t line = 0; line < domain->count; line++) kept[reads[line]]++;
    for (uint32_t times = most; times > 0; times--) {
        double tied = kept[times];
        kept[times] = tied ? fmin(1, room / tied) : 0;
        room = fmax(0, room - tied);
    }
    for (size_t index = 0; index < domain->count; index++)
        hits[domain->samples[index].read_class] += kept[reads[lines[index]]];
    free(kept);
    free(reads);
}

struct cache_outcome cache_model_finish(struct cache_model *model) {
    double hits[POLICY_COUNT][CLASS_COUNT] = {0}, sampled[CLASS_COUNT] = {0};
    for (const struct domain_trace *domain = model->domains; domain < model->domains + model->domain_count;
         domain++) {
        uint32_t *lines = first_reads(domain);
        replay_lru(domain, lines, hits[POLICY_LRU]);
        replay_scan_resistant(domain, lines, hits[POLICY_SCAN_RESISTANT]);
        free(lines);
        for (size_t index = 0; index < domain->count; index++) sampled[domain->samples[index].read_class]++;
        free(domain->samples);
    }
    struct cache_outcome outcome = {.cache_bytes = model->cache_bytes};
    for (int read_class = 0; read_class < CLASS_COUNT; read_class++) {
        outcome.all.bytes += outcome.classes[read_class].bytes = model->bytes[read_class];
        for (int policy = 0; policy < POLICY_COUNT; policy++) {
            outcome.classes[read_class].rates[policy] = hits[policy][read_class] / sampled[read_class];
            outcome.all.rates[policy] += hits[policy][read_class] / (double)model->sample_count;
        }
    }
    free(model);
    return outcome;
}

struct read_classes cache_classes(const struct cache_outcome *outcome) {
    struct read_classes classes = {0};
    for (int read_class = 0; read_class < CLASS_COUNT; read_class++) {
        const struct cache_hits *hits = &outcome->classes[read_class];
        const char *name = read_class == CLASS_SHARED         ? "shared"
                           : read_class == OPERATOR_ATTENTION ? "kv_cache"
                                                              : operator_names[read_class];
        if (hits->bytes)
            LIST_ADD(classes, {name, hits->bytes / outcome->all.bytes, hits->rates[POLICY_LRU],
                               hits->rates[POLICY_SCAN_RESISTANT]});
    }
    return classes;
}
