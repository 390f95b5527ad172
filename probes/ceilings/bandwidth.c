#include <stdlib.h>
#include <sys/mman.h>

#include "probes/ceilings/internal.h"

enum {
    CHUNK_BYTES = 521 * READ_UNIT, // about 1 MB; a prime, so that streams fall in different cache sets
    CACHE_MULTIPLE = 16,           // so that even a scan-resistant cache serves no more than 6%
    LEAST_CACHE_MULTIPLE = 4,
    LEAST_DRAM_BYTES = 1 << 30,
    FINALISTS = 3,
};

static const double LONGEST_TRIAL_SECONDS = 0.02;
static const double USED_NODE_SHARE = 0.6; // of what a node has free, so that the kernel need not spill

// Zen 5 is fastest with one prefetched stream; Zen 3 and Xeon cores need several.
static const struct read_pattern patterns[] = {
    {1, PREFETCH_L1, 2048}, {1, PREFETCH_NONE, 0},  {1, PREFETCH_L1, 1024},        {1, PREFETCH_L1, 4096},
    {1, PREFETCH_L2, 4096}, {1, PREFETCH_L2, 8192}, {1, PREFETCH_STREAMING, 4096}, {2, PREFETCH_L1, 2048},
    {4, PREFETCH_NONE, 0},  {4, PREFETCH_L2, 2048}, {8, PREFETCH_NONE, 0},
};

uint64_t ample_buffer_bytes(const struct topology *topology, const struct placement *placement) {
    uint64_t cache = placement_cache_bytes(topology, placement);
    return MAX(CACHE_MULTIPLE * cache, LEAST_DRAM_BYTES);
}

uint64_t node_buffer_bytes(const struct topology *topology, const struct placement *placement, int node) {
    uint64_t least = LEAST_CACHE_MULTIPLE * placement_cache_bytes(topology, placement);
    uint64_t budget = limits_read(THIS_MACHINE).budget_bytes;
    double bytes = (double)MIN(ample_buffer_bytes(topology, placement), budget);
    struct node_threads threads = placement_node_threads(placement);
    for (int holder = 0; topology->machine_node_count > 1 && holder < topology->node_count; holder++) {
        double share = node < 0 ? (double)range_length(threads_on_node(&threads, holder)) / placement->threads
                                : holder == node;
        double room = USED_NODE_SHARE * limits_node_bytes(THIS_MACHINE, topology->node_os_indices[holder]);
        if (share > 0) bytes = fmin(bytes, room / share);
    }
    return budget >= least ? MAX((uint64_t)bytes, least) : 0;
}

uint64_t dram_buffer_bytes(const struct topology *topology, const struct placement *placement) {
    return node_buffer_bytes(topology, placement, -1);
}

struct buffer_filling {
    struct read_buffer *buffer;
    const struct topology *topology;
    int node;
};

static void fill_part(struct worker *worker, void *argument) {
    const struct buffer_filling *filling = argument;
    struct read_buffer *buffer = filling->buffer;
    int node = filling->node < 0 ? worker->cpu.node : filling->node;
    struct arena part = arena_part(&buffer->arena, worker->index, worker->count);
    arena_touch_on(&part, filling->topology, node);
    buffer->parts[worker->index] = memset(part.base, 1, part.capacity);
    struct residence found;
    if (part.has_home && arena_locate(&part, filling->topology, &found, &(struct error){0}) &&
        found.on_node[node] < LEAST_PLACED_SHARE)
        __atomic_fetch_or(&buffer->full_nodes, 1U << node, __ATOMIC_RELAXED);
}

bool read_buffer_open(struct read_buffer *buffer, const struct topology *topology, struct team *team,
                      struct buffer_request request, struct error *error) {
    *buffer = (struct read_buffer){
        .team = team,
        .part_bytes = round_up((int64_t)request.bytes / team_size(team), HUGE_PAGE_BYTES),
    };
    if (!buffer->part_bytes)
        return FAIL(error, STATUS_UNABLE, "too little memory is free for a buffer %d times the caches",
                    LEAST_CACHE_MULTIPLE);
    if (!arena_open(&buffer->arena, topology, -1, buffer->part_bytes * team_size(team), error)) return false;
    if (request.small_pages) madvise(buffer->arena.base, buffer->arena.capacity, MADV_NOHUGEPAGE);
    buffer->parts = allocate(team_size(team), sizeof *buffer->parts);
    team_run(team, fill_part, &(struct buffer_filling){buffer, topology, request.node});
    return true;
}

// The most that every worker can have of its own node's arena.
static size_t lendable_part(const struct placement *placement, struct lender lender) {
    size_t part = SIZE_MAX;
    int readers[MAX_NODES] = {0};
    for (int index = 0; index < placement->threads; index++) {
        int node = placement->cpus[index].node;
        size_t share = node < lender.nodes ? lender.arenas[node].used / ++readers[node] : 0;
        part = MIN(part, share);
    }
    return part;
}

bool read_buffer_borrow(struct read_buffer *buffer, const struct topology *topology, struct team *team,
                        const struct placement *placement, struct lender lender, uint64_t bytes) {
    uint64_t cache = placement_cache_bytes(topology, placement),
             room = dram_buffer_bytes(topology, placement);
    uint64_t least = MAX(LEAST_CACHE_MULTIPLE * cache, MIN(CACHE_MULTIPLE * cache, room));
    least = MIN(bytes, MAX(least, HUGE_PAGE_BYTES));
    size_t part = lendable_part(placement, lender) / READ_UNIT * READ_UNIT;
    if (!bytes || part * placement->threads < least) {
        struct buffer_request request = {.bytes = lender.nodes ? least : bytes, .node = -1};
        return request.bytes <= limits_read(THIS_MACHINE).budget_bytes &&
               read_buffer_open(buffer, topology, team, request, &(struct error){0});
    }
    *buffer = (struct read_buffer){
        .parts = allocate(placement->threads, sizeof *buffer->parts),
        .team = team,
        .part_bytes = MIN(part, (size_t)round_up(divide_up((int64_t)bytes, placement->threads), READ_UNIT))};
    int readers[MAX_NODES] = {0};
    for (int index = 0; index < placement->threads; index++) {
        int node = placement->cpus[index].node;
        buffer->parts[index] = lender.arenas[node].base + readers[node]++ * buffer->part_bytes;
    }
    return true;
}

void read_buffer_close(struct read_buffer *buffer) {
    arena_close(&buffer->arena);
    free(buffer->parts);
    buffer->parts = NULL;
}

struct read_cursor {
    size_t offset; // kept from trial to trial, so that none starts on what the last left in cache
    char padding[2 * CACHE_LINE];
};

struct read_job {
    const struct read_buffer *buffer;
    read_loop *read;
    size_t bytes; // of each worker
    struct read_pattern pattern;
    int times;
    struct read_cursor *cursors; // [workers]
};

static struct read_job read_job_of(const struct read_buffer *buffer, uint64_t working_set, int times) {
    size_t bytes = MIN(working_set / team_size(buffer->team), buffer->part_bytes);
    return (struct read_job){
        buffer, peaks_fastest().read, MAX(bytes / READ_UNIT, 1) * READ_UNIT, patterns[0], times, NULL};
}

static void read_whole(struct worker *worker, void *argument) {
    const struct read_job *job = argument;
    for (int time = 0; time < job->times; time++)
        job->read(job->buffer->parts[worker->index], job->bytes, job->pattern);
}

double read_buffer_read(const struct read_buffer *buffer, uint64_t working_set, int times) {
    struct read_job job = read_job_of(buffer, working_set, times);
    team_run(buffer->team, read_whole, &job);
    return (double)job.bytes * times * team_size(buffer->team);
}

static double read_step(const struct worker *worker, void *state) {
    const struct read_job *job = state;
    size_t *offset = &job->cursors[worker->index].offset, done = 0;
    while (done < CHUNK_BYTES) {
        size_t bytes = MIN(CHUNK_BYTES, job->bytes - *offset);
        job->read(job->buffer->parts[worker->index] + *offset, bytes, job->pattern);
        *offset = *offset + bytes < job->bytes ? *offset + bytes : 0;
        done += bytes;
    }
    return (double)done;
}

static double read_gbs(struct read_job *job, double seconds, double slice_seconds) {
    struct team *team = job->buffer->team;
    return 1e-9 * (slice_seconds < seconds ? rate_best(team, read_step, job, seconds, slice_seconds)
                                           : rate_mean(team, read_step, job, seconds));
}

struct pattern_speed {
    struct read_pattern pattern;
    double gbs;
};

static int fastest_first(const void *left, const void *right) {
    double difference =
        ((const struct pattern_speed *)right)->gbs - ((const struct pattern_speed *)left)->gbs;
    return (difference > 0) - (difference < 0);
}

// Every pattern gets one trial; the rest go to those that lead. Leaves the winner in the job.
static double race(struct read_job *job, double seconds, double slice_seconds) {
    struct pattern_speed speeds[COUNT_OF(patterns)] = {0};
    int count = COUNT_OF(patterns), trials = (int)fmax(2 * count, seconds / LONGEST_TRIAL_SECONDS);
    team_run(job->buffer->team, read_whole, job);
    for (int trial = 0; trial < trials; trial++) {
        struct pattern_speed *speed = &speeds[trial < count ? trial : trial % FINALISTS];
        if (trial < count) speed->pattern = patterns[trial];
        job->pattern = speed->pattern;
        speed->gbs = fmax(speed->gbs, read_gbs(job, seconds / trials, slice_seconds));
        if (trial >= count - 1) qsort(speeds, count, sizeof *speeds, fastest_first);
    }
    job->pattern = speeds[0].pattern;
    return speeds[0].gbs;
}

double bandwidth_best(const struct read_buffer *buffer, uint64_t working_set, double seconds,
                      double slice_seconds) {
    struct read_job job = read_job_of(buffer, working_set, 1);
    job.cursors = allocate(team_size(buffer->team), sizeof *job.cursors);
    double gbs = race(&job, seconds, slice_seconds);
    free(job.cursors);
    return gbs;
}

// With the pattern that wins a race of `seconds`. The caller frees its cursors.
static struct read_job fastest_job(const struct read_buffer *buffer, uint64_t working_set, double seconds) {
    struct read_job job = read_job_of(buffer, working_set, 1);
    job.cursors = allocate(team_size(buffer->team), sizeof *job.cursors);
    race(&job, seconds, WHOLE_TRIALS);
    return job;
}

double bandwidth_mean(const struct read_buffer *buffer, uint64_t working_set, double seconds) {
    struct read_job job = fastest_job(buffer, working_set, seconds);
    double gbs = read_gbs(&job, seconds, WHOLE_TRIALS);
    free(job.cursors);
    return gbs;
}

struct read_gauge {
    struct read_buffer buffer;
    struct read_job job;
};

struct read_gauge *read_gauge_of(struct read_buffer buffer, uint64_t working_set, double race_seconds) {
    struct read_gauge *gauge = allocate(1, sizeof *gauge);
    gauge->buffer = buffer;
    gauge->job = fastest_job(&gauge->buffer, working_set, race_seconds);
    return gauge;
}

double read_gauge_gbs(struct read_gauge *gauge) {
    return read_gbs(&gauge->job, LONGEST_TRIAL_SECONDS, WHOLE_TRIALS);
}

void read_gauge_close(struct read_gauge *gauge) {
    if (!gauge) return;
    read_buffer_close(&gauge->buffer);
    free(gauge->job.cursors);
    free(gauge);
}
