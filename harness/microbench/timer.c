#include <stdlib.h>

#include "harness/microbench/internal.h"
#include "probes/ceilings/ceilings.h"
#include "results/statistics/statistics.h"

enum { POOL_OVER_CACHE = 8, LEAST_POOL_BYTES = 64 << 20 }; // the copies that a streaming case goes round
enum { OUTPUT_ROWS = 9, OUTPUT_COLUMNS = 64 };

// What one thread works on.
struct lane {
    struct arena arena;
    struct kernel_call call;
    uint8_t *copies;
    size_t copy_bytes;
    int copy_count, next_copy;
    char padding[2 * CACHE_LINE];
};

// Returns the bytes that it takes. An arena that only adds up leaves no state to lay out in.
static size_t lay_out(struct lane *lane, struct kernel_call call, struct arena arena, size_t pool_bytes) {
    arena.used = 0;
    void *state = arena_take(&arena, call.of->operation->state_bytes);
    call.state = state ? memset(state, 0, call.of->operation->state_bytes)
                       : allocate(1, call.of->operation->state_bytes);
    call.of->operation->lay_out(&call, &arena);
    if (!state) free(call.state);
    call.work.bytes = (double)call.data_bytes;
    lane->call = call;
    lane->copy_bytes = round_up((int64_t)call.data_bytes, CACHE_LINE);
    lane->copy_count = (int)MAX(1, divide_up((int64_t)pool_bytes, (int64_t)lane->copy_bytes));
    lane->next_copy = 0;
    lane->copies = arena_take(&arena, lane->copy_count * lane->copy_bytes);
    return arena.used;
}

static bool lane_open(struct lane *lane, struct kernel_call call, size_t pool_bytes, struct error *error) {
    size_t bytes = lay_out(lane, call, (struct arena){0}, pool_bytes);
    if (bytes > lane->arena.capacity) {
        arena_close(&lane->arena);
        if (!arena_open(&lane->arena, NULL, -1, bytes, error)) return false;
    }
    lay_out(lane, call, lane->arena, pool_bytes);
    return true;
}

static void lane_fill(struct lane *lane) {
    lane->call.of->operation->fill(&lane->call, lane->copies);
    for (int copy = 1; copy < lane->copy_count; copy++)
        memcpy(lane->copies + copy * lane->copy_bytes, lane->copies, lane->call.data_bytes);
}

static void lane_call(struct lane *lane) {
    uint8_t *data = lane->copies + lane->next_copy * lane->copy_bytes;
    if (++lane->next_copy == lane->copy_count) lane->next_copy = 0;
    lane->call.of->operation->run(
        &lane->call, data, lane->call.of->streams ? lane->copies + lane->next_copy * lane->copy_bytes : NULL);
}

// The results of one call, which the caller frees; `call` gets their shape.
static float *compute(struct kernel_call *call, struct error *error) {
    struct lane lane = {0};
    if (!lane_open(&lane, *call, 0, error)) return NULL;
    lane_fill(&lane);
    lane_call(&lane);
    *call = lane.call;
    float *results = allocate((size_t)call->result_rows * call->result_columns, sizeof *results);
    call->of->operation->read(call, lane.copies, results);
    arena_close(&lane.arena);
    return results;
}

static double row_distance(const float *row, int count, const float *expected, int expected_count) {
    double differences = 0, squares = 0;
    for (int index = 0; index < count; index++) {
        double value = expected[index % expected_count];
        differences += (row[index] - value) * (row[index] - value);
        squares += value * value;
    }
    return isfinite(differences / squares) ? sqrt(differences / squares) : INFINITY;
}

void output_rows_add(struct output_rows *outputs, const float *values, int count) {
    struct output_row *row = LIST_ADD(*outputs, {{0}});
    for (int64_t index = 0, kept = MIN(count, OUTPUT_COLUMNS); index < kept; index++)
        LIST_ADD(row->numbers, values[index * (count - 1) / MAX(kept - 1, 1)]);
}

// A NaN would make the distance one too, and pass for a row of another shape.
static double finite_or_zero(double value) { return isfinite(value) ? value : 0; }

double output_rows_distance(struct output_rows outputs, struct output_rows expected) {
    struct samples distances = {0};
    if (outputs.count != expected.count) return NAN;
    for (int row = 0; row < expected.count; row++) {
        const struct output_row *one = &outputs.values[row], *other = &expected.values[row];
        if (one->numbers.count != other->numbers.count) return NAN;
        double differences = 0, squares = 0;
        for (int index = 0; index < one->numbers.count; index++) {
            double value = finite_or_zero(other->numbers.values[index]);
            differences += pow(finite_or_zero(one->numbers.values[index]) - value, 2);
            squares += value * value;
        }
        LIST_ADD(distances, differences ? sqrt(differences / squares) : 0);
    }
    return samples_quantile(distances, 0.5);
}

bool kernel_check(const struct kernel_case *checked, const struct kernels *kernels, double *distance,
                  struct output_rows *outputs, struct error *error) {
    struct kernel_call call = {checked, .kernels = kernels},
                       reference = {checked, kernels_select("scalar", error), .is_reference = true};
    float *results = compute(&call, error), *expected = results ? compute(&reference, error) : NULL;
    int rows = expected ? call.result_rows : 0, columns = call.result_columns;
    *distance = 0;
    for (int row = 0; row < rows; row++) {
        *distance = fmax(*distance,
                         row_distance(results + row * columns, columns,
                                      expected + row * reference.result_columns, reference.result_columns));
        if (outputs && row % divide_up(rows, OUTPUT_ROWS) == 0)
            output_rows_add(outputs, results + row * columns, columns);
    }
    free(results);
    free(expected);
    if (!rows) return false;
    if (isinf(*distance)) return FAIL(error, STATUS_FAILED, "wrong results: some are NaN or infinite");
    return *distance <= call.tolerance ||
           FAIL(error, STATUS_FAILED, "wrong results: they differ from the scalar reference by %.2g, over %g",
                *distance, call.tolerance);
}

static void fill_own_lane(struct worker *worker, void *lanes) {
    lane_fill((struct lane *)lanes + worker->index);
}

bool kernel_timer_open(struct kernel_timer *timer, struct team *team, const struct kernel_case *timed,
                       const struct kernels *kernels, struct error *error) {
    int threads = timer->placement->threads;
    if (!timer->lanes) timer->lanes = allocate(threads, sizeof *timer->lanes);
    uint64_t cache_bytes = placement_cache_bytes(timer->topology, timer->placement),
             pool_bytes =
                 timed->streams ? MAX(POOL_OVER_CACHE * cache_bytes, LEAST_POOL_BYTES) / timer->processes : 0;
    if (pool_bytes / threads > timer->lanes->arena.capacity &&
        pool_bytes > limits_read(THIS_MACHINE).budget_bytes)
        return FAIL(error, STATUS_UNABLE, "streaming past the caches needs %.2f GB of free memory",
                    (double)pool_bytes / 1e9);
    for (struct lane *lane = timer->lanes; lane < timer->lanes + threads; lane++)
        if (!lane_open(lane, (struct kernel_call){timed, .kernels = kernels}, pool_bytes / threads, error))
            return false;
    team_run(team, fill_own_lane, timer->lanes);
    timer->work = timer->lanes->call.work;
    return true;
}

static double call_own_lane(const struct worker *worker, void *lanes) {
    lane_call((struct lane *)lanes + worker->index);
    return 1;
}

double kernel_timer_sample(struct kernel_timer *timer, struct team *team, double seconds,
                           double slice_seconds) {
    return team_size(team) / rate_best(team, call_own_lane, timer->lanes, seconds, slice_seconds);
}

void kernel_timer_free(struct kernel_timer *timer) {
    for (int index = 0; timer->lanes && index < timer->placement->threads; index++)
        arena_close(&timer->lanes[index].arena);
    free(timer->lanes);
    timer->lanes = NULL;
}
