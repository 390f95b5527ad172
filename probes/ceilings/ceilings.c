#include <stdlib.h>

#include "probes/ceilings/internal.h"

// ---- Rates

struct timed_steps {
    rate_step *step;
    void *state;
    double seconds, start;
    double *units; // [workers]
};

static void run_steps(struct worker *worker, void *argument) {
    struct timed_steps *steps = argument;
    team_barrier(worker); // every worker is awake before the clock starts
    if (worker->index == 0) steps->start = clock_seconds();
    team_barrier(worker);
    double units = 0;
    do units += steps->step(worker, steps->state);
    while (clock_seconds() < steps->start + steps->seconds);
    steps->units[worker->index] = units;
}

double rate_mean(struct team *team, rate_step *step, void *state, double seconds) {
    struct timed_steps steps = {step, state, seconds, .units = allocate(team_size(team), sizeof(double))};
    team_run(team, run_steps, &steps);
    double elapsed = clock_seconds() - steps.start, units = 0;
    for (int index = 0; index < team_size(team); index++) units += steps.units[index];
    free(steps.units);
    return units / elapsed;
}

double rate_best(struct team *team, rate_step *step, void *state, double seconds, double slice_seconds) {
    enum { LEAST_SLICES = 2 }; // the first finds the caches cold
    double end = clock_seconds() + seconds, rate = 0;
    for (int slice = 0; slice < LEAST_SLICES || clock_seconds() < end; slice++)
        rate = fmax(rate, rate_mean(team, step, state, slice_seconds));
    return rate;
}

// ---- Arithmetic

// Short enough for some to fall between a neighbour's bursts, and far longer than a change of clock speed.
static const double PEAK_TRIAL_SECONDS = 0.01;

// Between two looks at the clock, in a whole trial and in a shorter slice.
enum { TRIAL_ROUNDS = 16384, SLICE_ROUNDS = 1024 };

struct multiply_job {
    arithmetic_loop *loop;
    int rounds;
};

static double multiply_step(const struct worker *worker, void *state) {
    (void)worker;
    const struct multiply_job *job = state;
    return job->loop(job->rounds);
}

void peaks_raise(double *gops, struct team *team, struct peaks peaks, double seconds, double slice_seconds) {
    for (int kind = 0; kind < ARITHMETIC_COUNT; kind++) {
        struct multiply_job job = {peaks.arithmetic[kind],
                                   slice_seconds < PEAK_TRIAL_SECONDS ? SLICE_ROUNDS : TRIAL_ROUNDS};
        if (!job.loop) continue;
        double rate = rate_best(team, multiply_step, &job, seconds, fmin(slice_seconds, PEAK_TRIAL_SECONDS));
        gops[kind] = fmax(gops[kind], rate / 1e9);
    }
}

// ---- The ceilings of a placement

static const double DRAM_SECONDS = 0.4, WORKING_SET_SECONDS = 0.1, PEAK_SECONDS = 0.05;
static const double GAUGE_RACE_SECONDS = 0.2;

// Of a working set this many times the caches, they hold too little to matter.
static const double UNCACHED_MULTIPLE = 8;

struct measurer {
    const struct topology *topology;
    struct lender lender;
    struct team *team;
    const struct placement *placement;
    double slice_seconds;
};

static struct measurer measurer_of(const struct ceiling_memo *memo, struct team *team,
                                   const struct placement *placement) {
    return (struct measurer){memo->topology, memo->lender, team, placement, WHOLE_TRIALS};
}

static bool borrow(struct read_buffer *buffer, struct measurer with, uint64_t bytes) {
    return read_buffer_borrow(buffer, with.topology, with.team, with.placement, with.lender, bytes);
}

static uint64_t dram_bytes(struct measurer with) {
    return (with.lender.nodes ? ample_buffer_bytes : dram_buffer_bytes)(with.topology, with.placement);
}

// 0 where there is no memory for it.
static double best_gbs(struct measurer with, uint64_t bytes, double seconds) {
    struct read_buffer buffer;
    if (!borrow(&buffer, with, bytes)) return 0;
    double gbs = bandwidth_best(&buffer, bytes, seconds, with.slice_seconds);
    read_buffer_close(&buffer);
    return gbs;
}

static void raise_dram_and_peaks(struct ceilings *ceilings, struct measurer with) {
    ceilings->read_gbs = fmax(ceilings->read_gbs, best_gbs(with, dram_bytes(with), DRAM_SECONDS));
    peaks_raise(ceilings->gops, with.team, peaks_fastest(), PEAK_SECONDS, with.slice_seconds);
}

struct rereading {
    struct measurer with;
    struct ceilings *ceilings;
};

static double reread_gbs(void *state, double bytes) {
    struct measurer with = ((struct rereading *)state)->with;
    struct ceilings *ceilings = ((struct rereading *)state)->ceilings;
    bool is_ample = bytes >= (double)ample_buffer_bytes(with.topology, with.placement);
    double gbs = is_ample ? 0 : best_gbs(with, (uint64_t)bytes, WORKING_SET_SECONDS);
    return fmax(ceilings->read_gbs, gbs);
}

double working_set_gbs(struct working_set reads, double (*gbs_of)(void *state, double bytes), void *state) {
    double repeated = reads.bytes - reads.routed_bytes, gbs = gbs_of(state, reads.bytes);
    if (!(reads.pool_bytes > reads.routed_bytes) || !gbs) return gbs;
    double routed_gbs = fmin(gbs, gbs_of(state, repeated + reads.pool_bytes));
    return routed_gbs ? reads.bytes / (repeated / gbs + reads.routed_bytes / routed_gbs) : gbs;
}

void ceilings_raise(struct ceilings *ceilings, const struct topology *topology, struct team *team,
                    const struct placement *placement, double working_set, double slice_seconds) {
    struct measurer with = {topology, .team = team, .placement = placement, .slice_seconds = slice_seconds};
    raise_dram_and_peaks(ceilings, with);
    ceilings->working_set_gbs =
        fmax(ceilings->working_set_gbs, reread_gbs(&(struct rereading){with, ceilings}, working_set));
}

struct remembered_ceilings {
    uint64_t cpus_hash;
    struct ceilings ceilings;
    double cache_share;
};

// Zero for a placement that is new.
static struct remembered_ceilings *remembered(struct ceiling_memo *memo, const struct placement *placement) {
    uint64_t hash = 0;
    for (int index = 0; index < placement->threads; index++)
        hash = random_at(hash, placement->cpus[index].os_index + 1) + 1;
    FOR_EACH (entry, memo->entries)
        if (entry->cpus_hash == hash) return entry;
    return LIST_ADD(memo->entries, {.cpus_hash = hash});
}

struct read_gauge *read_gauge_open(const struct ceiling_memo *memo, struct team *team,
                                   const struct placement *placement, double pass_bytes) {
    if (pass_bytes < UNCACHED_MULTIPLE * (double)placement_cache_bytes(memo->topology, placement))
        return NULL;
    uint64_t bytes = MIN((uint64_t)pass_bytes, ample_buffer_bytes(memo->topology, placement));
    struct read_buffer buffer;
    if (!borrow(&buffer, measurer_of(memo, team, placement), bytes)) return NULL;
    return read_gauge_of(buffer, bytes, GAUGE_RACE_SECONDS);
}

struct ceilings ceilings_for(struct ceiling_memo *memo, struct team *team, const struct placement *placement,
                             struct working_set reads, bool again) {
    struct measurer with = measurer_of(memo, team, placement);
    struct ceilings *ceilings = &remembered(memo, placement)->ceilings;
    double least_dram_gbs = reads.gauged_gbs * (1 - 1 / UNCACHED_MULTIPLE);
    if (again || ceilings->read_gbs <= least_dram_gbs) raise_dram_and_peaks(ceilings, with);
    struct rereading rereading = {with, ceilings};
    ceilings->working_set_gbs =
        reads.gauged_gbs ? reads.gauged_gbs
                         : fmax(ceilings->read_gbs, working_set_gbs(reads, reread_gbs, &rereading));
    return *ceilings;
}

// 0 where there is no memory for it.
static double mean_gbs(void *state, double working_set) {
    const struct measurer *with = state;
    uint64_t bytes = MIN((uint64_t)working_set, ample_buffer_bytes(with->topology, with->placement));
    struct read_buffer buffer;
    if (!borrow(&buffer, *with, bytes)) return 0;
    double gbs = bandwidth_mean(&buffer, bytes, WORKING_SET_SECONDS);
    read_buffer_close(&buffer);
    return gbs;
}

void ceilings_measure_loss(const struct ceiling_memo *memo, struct team *team,
                           const struct placement *placement, struct working_set reads,
                           struct ceilings *ceilings) {
    struct measurer with = measurer_of(memo, team, placement);
    double gbs = reads.gauged_gbs ? reads.gauged_gbs : working_set_gbs(reads, mean_gbs, &with),
           read_share = gbs ? gbs / ceilings->working_set_gbs : 1;
    struct multiply_job job = {peaks_fastest().arithmetic[ARITHMETIC_INT8], TRIAL_ROUNDS};
    double gops = rate_mean(team, multiply_step, &job, PEAK_SECONDS) / 1e9;
    ceilings->lost_share = fmax(0, 1 - fmin(read_share, gops / ceilings->gops[ARITHMETIC_INT8]));
}

static struct ladder climb(struct measurer with, uint64_t bytes, enum ladder_detail detail) {
    struct read_buffer buffer;
    if (!borrow(&buffer, with, bytes)) return BLANK(ladder);
    struct ladder ladder = ladder_measure(&buffer, with.topology, detail);
    read_buffer_close(&buffer);
    return ladder;
}

struct ladder ceilings_ladder(const struct ceiling_memo *memo, struct team *team,
                              const struct placement *placement) {
    return climb(measurer_of(memo, team, placement), ample_buffer_bytes(memo->topology, placement),
                 LADDER_QUICK);
}

double ceilings_cache_share(struct ceiling_memo *memo, struct team *team, const struct placement *placement,
                            double working_set) {
    double cache_bytes = (double)placement_cache_bytes(memo->topology, placement);
    if (!memo->topology->is_this_machine ||
        working_set <= 2.0 * placement->cores * (double)memo->topology->l2_bytes ||
        working_set >= UNCACHED_MULTIPLE * cache_bytes)
        return 1;
    struct remembered_ceilings *entry = remembered(memo, placement);
    if (entry->cache_share) return entry->cache_share;
    struct ladder ladder = climb(measurer_of(memo, team, placement),
                                 (uint64_t)(UNCACHED_MULTIPLE * cache_bytes), LADDER_PAST_L2);
    return entry->cache_share = fmin(1, ladder.effective_cache_bytes / cache_bytes); // 1 without a knee
}
