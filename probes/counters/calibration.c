#include "probes/ceilings/ceilings.h"
#include "probes/counters/internal.h"

enum { MULTIPLY_ROUNDS = 1 << 21, RESIDENT_TIMES = 50 };

static const double MOST_IDLE_AMX_CYCLES = 0.01;

struct expectation {
    const char *what;
    double found, least, most;
};

static double miss_rate(const struct counter_values *values) {
    return values->of[QUANTITY_L3_MISSES].per_repeat / values->of[QUANTITY_L3_READS].per_repeat;
}

static double busy_share(const struct counter_values *values) {
    return values->of[QUANTITY_AMX_CYCLES].rate / values->of[QUANTITY_CYCLES].rate;
}

// The limits on traffic allow for a cache that keeps some of the stream, and for other programs' reads.
static struct expectation expect(const struct calibration *calibration, enum quantity quantity) {
    const struct counter_value *streaming = &calibration->streaming.of[quantity];
    const struct counter_value *multiplying = &calibration->multiplying.of[quantity];
    double per_byte = streaming->per_repeat / calibration->streamed_bytes;
    double per_instruction = multiplying->per_repeat / calibration->vector_instructions;
    switch (quantity) {
    case QUANTITY_CYCLES:
        return (struct expectation){"GHz", multiplying->rate / calibration->threads / 1e9, 0.3, 7};
    case QUANTITY_INSTRUCTIONS:
        return (struct expectation){"instructions a multiplication", per_instruction, 0.95, 4.5};
    case QUANTITY_VECTOR_INSTRUCTIONS:
        return (struct expectation){"vector instructions for each one run", per_instruction, 0.9, 1.1};
    case QUANTITY_AMX_CYCLES:
        if (calibration->has_tiles && per_instruction <= MOST_IDLE_AMX_CYCLES)
            return (struct expectation){"AMX cycles a cycle of tile products",
                                        busy_share(&calibration->tiling), 0.7, 1.05};
        return (struct expectation){"AMX cycles an instruction that used none", per_instruction, 0,
                                    MOST_IDLE_AMX_CYCLES};
    case QUANTITY_DRAM_LINES:
        return (struct expectation){"bytes for each one read", per_byte * CACHE_LINE, 0.8, 1.2};
    case QUANTITY_CONTROLLER_BYTES:
        return (struct expectation){"bytes for each one read", per_byte, 0.8, 1.3};
    case QUANTITY_JOULES:
        return (struct expectation){"watts a socket", multiplying->rate / calibration->sockets, 1, 1000};
    default: break;
    }
    if (calibration->has_resident && !(miss_rate(&calibration->resident) <= 0.5))
        return (struct expectation){"misses a read of data in L3", miss_rate(&calibration->resident), 0, 0.5};
    return (struct expectation){"misses a read of data in DRAM", miss_rate(&calibration->streaming), 0.8,
                                1.01};
}

bool calibration_accepts(const struct calibration *calibration, enum quantity quantity,
                         struct obstacle *obstacle) {
    const struct counter_value *value = &calibration->streaming.of[quantity];
    if (isnan(value->rate)) return OBSTRUCT(obstacle, value->remedy, "%s", value->reason);
    struct expectation due = expect(calibration, quantity);
    return (due.found >= due.least && due.found <= due.most) ||
           OBSTRUCT(obstacle, "", "discarded: on a known loop it gave %.3g %s, not %g to %g (%s)", due.found,
                    due.what, due.least, due.most, value->method);
}

struct known_loops {
    struct read_buffer buffer;
    uint64_t resident_bytes;
    struct peaks peaks;
    struct calibration *calibration;
};

static void stream(void *state) {
    struct known_loops *loops = state;
    loops->calibration->streamed_bytes = read_buffer_read(&loops->buffer, UINT64_MAX, 1);
}

static void reread(void *state) {
    struct known_loops *loops = state;
    read_buffer_read(&loops->buffer, loops->resident_bytes, RESIDENT_TIMES);
}

static void multiply_on_worker(struct worker *worker, void *state) {
    struct known_loops *loops = state;
    double operations = loops->peaks.arithmetic[ARITHMETIC_INT8](MULTIPLY_ROUNDS);
    if (worker->index == 0)
        loops->calibration->vector_instructions = operations / loops->peaks.int8_operations * worker->count;
}

static void multiply(void *state) {
    team_run(((struct known_loops *)state)->buffer.team, multiply_on_worker, state);
}

static void tile_on_worker(struct worker *worker, void *state) {
    (void)worker, (void)state;
    peaks_fastest().arithmetic[ARITHMETIC_INT8](MULTIPLY_ROUNDS);
}

static void multiply_tiles(void *state) {
    team_run(((struct known_loops *)state)->buffer.team, tile_on_worker, NULL);
}

static void run_loops(struct counters *counters, struct known_loops *loops) {
    struct calibration *calibration = loops->calibration;
    calibration->streaming = counters_take(counters, loops->buffer.team, stream, loops);
    if (calibration->has_resident)
        calibration->resident = counters_take(counters, loops->buffer.team, reread, loops);
    calibration->multiplying = counters_take(counters, loops->buffer.team, multiply, loops);
    calibration->has_tiles = peaks_fastest().has_tiles;
    if (calibration->has_tiles)
        calibration->tiling = counters_take(counters, loops->buffer.team, multiply_tiles, loops);
}

static bool calibrate_on(struct counters *counters, const struct topology *topology, struct team *team,
                         const struct placement *placement, struct error *error) {
    uint64_t l2 = placement->cores * topology->l2_bytes, l3 = placement_cache_bytes(topology, placement) - l2;
    struct calibration calibration = {
        .has_resident = l3 >= 4 * l2, .threads = placement->threads, .sockets = topology->socket_count};
    struct known_loops loops = {
        .resident_bytes = 2 * l2, .peaks = peaks_of_vectors(), .calibration = &calibration};
    struct buffer_request request = {.bytes = dram_buffer_bytes(topology, placement), .node = -1};
    if (!read_buffer_open(&loops.buffer, topology, team, request, error)) return false;
    run_loops(counters, &loops);
    read_buffer_close(&loops.buffer);
    struct obstacle obstacle;
    for (int quantity = 0; quantity < QUANTITY_COUNT; quantity++)
        if (!calibration_accepts(&calibration, quantity, &obstacle))
            counters_discard(counters, quantity, obstacle);
    return true;
}

void counters_calibrate(struct counters *counters, const struct topology *topology) {
    if (!counters_any(counters)) return;
    struct error error;
    struct placement placement = placement_any(topology, 1);
    struct team *team = team_create(topology, &placement, &error);
    if (!team || !calibrate_on(counters, topology, team, &placement, &error)) {
        struct obstacle obstacle;
        obstacle_set(&obstacle, "", "not calibrated: %s", error.message);
        for (int quantity = 0; quantity < QUANTITY_COUNT; quantity++)
            counters_discard(counters, quantity, obstacle);
    }
    team_destroy(team);
    placement_free(&placement);
}
