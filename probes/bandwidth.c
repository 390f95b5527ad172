#include "probes/bandwidth.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "common/memory.h"
#include "probes/rate.h"
#include "runtime/runtime.h"

enum {
    CHUNK_BYTES = 521 * READ_UNIT, // about 1 MB; a prime, so that streams fall in different cache sets
    CACHE_MULTIPLE = 16,           // so that even a scan-resistant cache serves no more than 6%
    LEAST_CACHE_MULTIPLE = 4,
    LENT_CACHE_MULTIPLE = 5,
    LEAST_DRAM_BYTES = 1 << 30,
    FINALISTS = 3,
};

static const double LONGEST_TRIAL_SECONDS = 0.02;

// Zen 5 is fastest with one prefetched stream; Zen 3 and Xeon cores need several.
static const struct read_pattern patterns[] = {
    {1, PREFETCH_L1, 2048}, {1, PREFETCH_NONE, 0},  {1, PREFETCH_L1, 1024},        {1, PREFETCH_L1, 4096},
    {1, PREFETCH_L2, 4096}, {1, PREFETCH_L2, 8192}, {1, PREFETCH_STREAMING, 4096}, {2, PREFETCH_L1, 2048},
    {4, PREFETCH_NONE, 0},  {4, PREFETCH_L2, 2048}, {8, PREFETCH_NONE, 0},
};

uint64_t bandwidth_ample_bytes(const struct topology *topology, const struct placement *placement) {
    uint64_t cache = placement_cache_bytes(topology, placement);
    return MAX(CACHE_MULTIPLE * cache, LEAST_DRAM_BYTES);
}

uint64_t bandwidth_dram_bytes(const struct topology *topology, const struct placement *placement) {
    uint64_t cache = placement_cache_bytes(topology, placement);
    uint64_t bytes = MIN(bandwidth_ample_bytes(topology, placement), limits_read(THIS_MACHINE).budget_bytes);
    return bytes >= LEAST_CACHE_MULTIPLE * cache ? bytes : 0;
}

static uint8_t *own_part(const struct read_buffer *buffer, const struct worker *worker) {
    return buffer->parts[worker->index];
}

static void touch(struct worker *worker, void *argument) {
    const struct read_buffer *buffer = argument;
    memset(own_part(buffer, worker), 1, buffer->part_bytes);
}

bool read_buffer_open(struct read_buffer *buffer, const struct topology *topology, struct team *team,
                      struct buffer_request request, struct error *error) {
    *buffer = (struct read_buffer){
        .team = team,
        .read = peaks_fastest().read,
        .part_bytes = round_up((int64_t)request.bytes / team_size(team), HUGE_PAGE_BYTES),
    };
    if (!buffer->part_bytes)
        return FAIL(error, STATUS_UNABLE, "too little memory is free for a buffer %d times the caches",
                    LEAST_CACHE_MULTIPLE);
    if (!arena_open(&buffer->arena, topology, request.node, buffer->part_bytes * team_size(team), error))
        return false;
    if (request.small_pages) madvise(buffer->arena.base, buffer->arena.capacity, MADV_NOHUGEPAGE);
    buffer->parts = allocate(team_size(team), sizeof *buffer->parts);
    for (int index = 0; index < team_size(team); index++)
        buffer->parts[index] = buffer->arena.base + index * buffer->part_bytes;
    team_run(team, touch, buffer);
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
    uint64_t least = LENT_CACHE_MULTIPLE * placement_cache_bytes(topology, placement);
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
        .read = peaks_fastest().read,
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

struct reading_round {
    const struct read_buffer *buffer;
    size_t bytes; // of each worker
    struct read_pattern pattern;
    int times;
    struct {
        size_t offset; // kept from trial to trial, so that none starts on what the last left in cache
        char padding[2 * CACHE_LINE];
    } * cursors;
};

static struct reading_round plan_round(const struct read_buffer *buffer, uint64_t working_set) {
    size_t bytes = MIN(working_set / team_size(buffer->team), buffer->part_bytes);
    return (struct reading_round){buffer, MAX(bytes / READ_UNIT, 1) * READ_UNIT, patterns[0], 1, NULL};
}

static double read_step(const struct worker *worker, void *state) {
    const struct reading_round *round = state;
    size_t *offset = &round->cursors[worker->index].offset, done = 0;
    while (done < CHUNK_BYTES) {
        size_t bytes = MIN(CHUNK_BYTES, round->bytes - *offset);
        round->buffer->read(own_part(round->buffer, worker) + *offset, bytes, round->pattern);
        *offset = *offset + bytes < round->bytes ? *offset + bytes : 0;
        done += bytes;
    }
    return (double)done;
}

struct contender {
    struct read_pattern pattern;
    double gbs;
};

static int by_speed(const void *left, const void *right) {
    double difference = ((const struct contender *)right)->gbs - ((const struct contender *)left)->gbs;
    return (difference > 0) - (difference < 0);
}

// Every pattern gets one trial; the rest go to those that lead.
static struct contender race(const struct read_buffer *buffer, uint64_t working_set, double seconds) {
    struct reading_round round = plan_round(buffer, working_set);
    round.cursors = allocate(team_size(buffer->team), sizeof *round.cursors);
    struct contender contenders[COUNT_OF(patterns)] = {0};
    int count = COUNT_OF(patterns), trials = (int)fmax(2 * count, seconds / LONGEST_TRIAL_SECONDS);
    bandwidth_read(buffer, working_set, 1);
    for (int trial = 0; trial < trials; trial++) {
        struct contender *contender = &contenders[trial < count ? trial : trial % FINALISTS];
        if (trial < count) contender->pattern = patterns[trial];
        round.pattern = contender->pattern;
        contender->gbs =
            fmax(contender->gbs, rate_measure(buffer->team, read_step, &round, seconds / trials) / 1e9);
        if (trial >= count - 1) qsort(contenders, count, sizeof *contenders, by_speed);
    }
    free(round.cursors);
    return contenders[0];
}

double bandwidth_gbs(const struct read_buffer *buffer, uint64_t working_set, double seconds) {
    return race(buffer, working_set, seconds).gbs;
}

double bandwidth_usual_gbs(const struct read_buffer *buffer, uint64_t working_set, double seconds) {
    struct reading_round round = plan_round(buffer, working_set);
    round.cursors = allocate(team_size(buffer->team), sizeof *round.cursors);
    round.pattern = race(buffer, working_set, seconds).pattern;
    double rate = rate_measure(buffer->team, read_step, &round, seconds);
    free(round.cursors);
    return rate / 1e9;
}

static void read_whole(struct worker *worker, void *argument) {
    const struct reading_round *round = argument;
    for (int time = 0; time < round->times; time++)
        round->buffer->read(own_part(round->buffer, worker), round->bytes, round->pattern);
}

double bandwidth_read(const struct read_buffer *buffer, uint64_t working_set, int times) {
    struct reading_round round = plan_round(buffer, working_set);
    round.times = times;
    team_run(buffer->team, read_whole, &round);
    return (double)round.bytes * times * team_size(buffer->team);
}
