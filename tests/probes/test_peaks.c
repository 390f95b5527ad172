#include <math.h>

#include "probes/ceilings/internal.h"
#include "tests/support/fake_machine.h"

// A loop that skipped part of its buffer would report a bandwidth that nothing can reach.
static void every_read_pattern_reads_every_word_once(void **state) {
    (void)state;
    static _Alignas(CACHE_LINE) uint64_t words[3 * READ_UNIT / sizeof(uint64_t)];
    uint64_t all = 0;
    for (int index = 0; index < COUNT_OF(words); index++) all ^= words[index] = random_at(1, index);
    assert_non_null(peaks_at(0).isa);
    for (int isa = 0; peaks_at(isa).isa; isa++)
        for (int streams = 1; streams <= 8; streams *= 2)
            for (int hint = PREFETCH_NONE; hint <= PREFETCH_STREAMING; hint++)
                assert_int_equal(peaks_at(isa).read((uint8_t *)words, sizeof words,
                                                    (struct read_pattern){streams, hint, 2048}),
                                 all);
}

static void borrowed_parts_are_apart_and_on_each_workers_node(void **state) {
    (void)state;
    static uint8_t memory[2][4 * READ_UNIT];
    struct topology *topology = fake_topology("pack:2 [numa] core:2 pu:1");
    struct placement placement = placement_any(topology, 3);
    struct team *team = team_create(topology, &placement, &(struct error){0});
    struct arena arenas[] = {{.base = memory[0], .used = sizeof memory[0]},
                             {.base = memory[1], .used = sizeof memory[1]}};
    struct read_buffer buffer;
    assert_true(
        read_buffer_borrow(&buffer, topology, team, &placement, (struct lender){arenas, 2}, 6 * READ_UNIT));
    assert_memory_equal(buffer.parts, ((uint8_t *[]){memory[0], memory[0] + 2 * READ_UNIT, memory[1]}),
                        3 * sizeof(void *));
    read_buffer_close(&buffer);
    assert_true(
        read_buffer_borrow(&buffer, topology, team, &placement, (struct lender){arenas, 2}, 7 * READ_UNIT));
    assert_non_null(buffer.arena.base); // too little to borrow
    read_buffer_close(&buffer);
    team_destroy(team);
    placement_free(&placement);
    topology_close(topology);
}

// The caches would serve an eighth of it, and DRAM's ceiling would come out that much too high.
static void a_model_of_a_few_times_the_caches_is_not_taken_for_dram(void **state) {
    (void)state;
    struct topology *topology = fake_topology("pack:1 [numa] l3:1(size=1MB) core:1 pu:1");
    struct placement placement = placement_any(topology, 1);
    struct team *team = team_create(topology, &placement, &(struct error){0});
    uint64_t cache = placement_cache_bytes(topology, &placement);
    struct arena model = {.used = 8 * cache};
    struct read_buffer buffer;
    assert_true(read_buffer_borrow(&buffer, topology, team, &placement, (struct lender){&model, 1}, 1 << 30));
    assert_in_range(buffer.part_bytes, 16 * cache, 20 * cache);
    read_buffer_close(&buffer);
    team_destroy(team);
    placement_free(&placement);
    topology_close(topology);
}

static void a_gauge_sets_the_ceiling_only_of_what_no_cache_holds(void **state) {
    (void)state;
    struct topology *topology = fake_topology("pack:1 [numa] l3:1(size=1MB) core:1 pu:1");
    struct placement placement = placement_any(topology, 1);
    struct team *team = team_create(topology, &placement, &(struct error){0});
    double cache = (double)placement_cache_bytes(topology, &placement);
    struct ceiling_memo memo = {.topology = topology};
    assert_null(read_gauge_open(&memo, team, &placement, 4 * cache));
    struct read_gauge *gauge = read_gauge_open(&memo, team, &placement, 8 * cache);
    assert_true(gauge && read_gauge_gbs(gauge) > 0);
    read_gauge_close(gauge);
    struct working_set reads = {.bytes = 8 * cache, .gauged_gbs = 1e-6};
    struct ceilings ceilings = ceilings_for(&memo, team, &placement, reads, false);
    assert_near(ceilings.working_set_gbs, reads.gauged_gbs, 0);
    assert_true(ceilings.read_gbs > 0);
    team_destroy(team);
    placement_free(&placement);
    topology_close(topology);
}

static void memory_latency_is_chased_past_one_cores_l3_and_within_its_node(void **state) {
    (void)state;
    struct topology *topology = fake_topology("pack:2 [numa] l3:1(size=400MB) l2:100(size=2MB) core:1 pu:1");
    for (int threads = 1; threads <= 200; threads += 199) {
        struct placement placement = placement_any(topology, threads);
        uint64_t buffer = ample_buffer_bytes(topology, &placement),
                 chased = latency_memory_bytes(topology, &placement, buffer / threads);
        assert_in_range(chased, 15 * topology->l3_domain_bytes, buffer / placement.nodes);
        placement_free(&placement);
    }
    topology_close(topology);
}

static void a_wide_teams_ladder_has_latencies_from_l1_to_its_own_node(void **state) {
    (void)state;
    struct read_buffer buffer = {0};
    assert_true(arena_open(&buffer.arena, NULL, -1, 4 << 20, &(struct error){0}));
    struct ladder ladder = {.threads = 64};
    for (int bytes = 1 << 20; bytes <= 4 << 20; bytes *= 2) LIST_ADD(ladder.rungs, {bytes, 1, NAN});
    ladder_add_latency(&ladder, &buffer, 2 << 20);
    assert_int_equal(ladder.low_rungs.values[0].bytes, 16 << 10);
    assert_int_equal(ladder.low_rungs.values[ladder.low_rungs.count - 1].bytes, 768 << 10);
    assert_true(ladder.low_rungs.values->latency_ns > 0 && ladder.rungs.values[1].latency_ns > 0);
    assert_true(isnan(ladder.rungs.values[2].latency_ns));
    arena_close(&buffer.arena);
}

static double gbs_with_a_large_cache(void *state, double bytes) {
    (void)state;
    return bytes <= 2e9 ? 4000 : 1000;
}

static void experts_drawn_from_a_large_pool_are_not_priced_as_cached(void **state) {
    (void)state;
    assert_near(working_set_gbs((struct working_set){1.5e9, 1e9, 16e9, 0}, gbs_with_a_large_cache, NULL),
                1.5 / (0.5 / 4000 + 1.0 / 1000), 1e-9);
    assert_near(working_set_gbs((struct working_set){1.5e9, 1e9, 1.2e9, 0}, gbs_with_a_large_cache, NULL),
                4000, 1e-9);
    assert_near(working_set_gbs((struct working_set){.bytes = 1.5e9}, gbs_with_a_large_cache, NULL), 4000, 0);
}

static double knee_of(const double *gbs, int count) {
    struct rung rungs[8];
    for (int index = 0; index < count; index++)
        rungs[index] = (struct rung){1 << index, .read_gbs = gbs[index]};
    return ladder_knee(rungs, count, 2);
}

static void the_knee_is_where_half_the_reads_miss(void **state) {
    (void)state;
    assert_near(knee_of((double[]){900, 400, 150, 150, 75, 50, 50}, 7), 16, 1e-6);
    assert_near(knee_of((double[]){900, 400, 150, 60, 150, 50, 50}, 7), 16 * M_SQRT2,
                1e-6); // past a noisy rung
    assert_true(isnan(knee_of((double[]){900, 400, 55, 52, 50}, 5)));
    assert_true(isnan(knee_of((double[]){900, 400}, 2)));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_read_pattern_reads_every_word_once),
        cmocka_unit_test(borrowed_parts_are_apart_and_on_each_workers_node),
        cmocka_unit_test(a_model_of_a_few_times_the_caches_is_not_taken_for_dram),
        cmocka_unit_test(a_gauge_sets_the_ceiling_only_of_what_no_cache_holds),
        cmocka_unit_test(memory_latency_is_chased_past_one_cores_l3_and_within_its_node),
        cmocka_unit_test(a_wide_teams_ladder_has_latencies_from_l1_to_its_own_node),
        cmocka_unit_test(experts_drawn_from_a_large_pool_are_not_priced_as_cached),
        cmocka_unit_test(the_knee_is_where_half_the_reads_miss),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
