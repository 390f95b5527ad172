#include <stdatomic.h>

#include "engine/schedule/schedule.h"
#include "tests/support/fake_machine.h"

enum { NODES = 3, SETS = 4, MOST_ITEMS = 40, MOST_UNITS = 9, MOST_THREADS = 13, TRIALS = 60 };

struct unit_tally {
    struct item_set sets[NODES * SETS];
    atomic_int runs[NODES * SETS][MOST_ITEMS][MOST_UNITS], slots[SLOTS_PER_WORKER * MOST_THREADS];
    atomic_int remote_pieces, unlike_pieces;
};

struct visit {
    struct unit_tally *tally;
    struct schedule schedule;
};

static void note_piece(void *state, struct piece piece) {
    const struct visit *visit = state;
    struct unit_tally *tally = visit->tally;
    for (int item = piece.items.first; item < piece.items.end; item++)
        for (int unit = piece.units.first; unit < piece.units.end; unit++)
            tally->runs[piece.node * SETS + piece.set][item][unit]++;
    if (piece.slot != NO_SLOT) tally->slots[piece.slot]++;
    tally->remote_pieces += piece.node != visit->schedule.worker->cpu.node;
    struct piece found =
        schedule_piece(&visit->schedule, piece.node, piece.set, piece.items.first, piece.units.first);
    tally->unlike_pieces += found.slot != piece.slot || found.units.end != piece.units.end;
}

static void divide_and_run(struct worker *worker, void *argument) {
    struct item_set sets[NODES * SETS];
    struct visit visit = {.tally = argument};
    memcpy(sets, visit.tally->sets, sizeof sets);
    visit.schedule = schedule_make(worker, sets, NODES, SETS);
    schedule_run(&visit.schedule, 5, note_piece, &visit);
}

// Odd trials have the same sets on every node; some sets are empty.
static void draw_sets(struct unit_tally *tally, int trial) {
    for (int index = 0; index < NODES * SETS; index++) {
        uint64_t bits = random_at(trial, trial % 2 ? index % SETS : index);
        tally->sets[index] = (struct item_set){.items = (int)(bits % (trial % 3 ? 3 : MOST_ITEMS)),
                                               .units = 1 + (int)((bits >> 16) % MOST_UNITS),
                                               .unit_cost = 1 + (int)((bits >> 32) % 7)};
    }
}

static void every_unit_runs_once_and_equal_nodes_keep_their_own(void **state) {
    (void)state;
    struct error error;
    struct topology *topology = fake_topology("package:3 [numa] l3:1 core:5 pu:1");
    static const int team_sizes[] = {1, 2, 3, 12, MOST_THREADS};
    for (int size = 0; size < COUNT_OF(team_sizes); size++) {
        struct placement placement = placement_any(topology, team_sizes[size]);
        struct team *team = team_create(topology, &placement, &error);
        for (int trial = 0; trial < TRIALS; trial++) {
            struct unit_tally tally = {0};
            draw_sets(&tally, trial);
            team_run(team, divide_and_run, &tally);
            for (int set = 0; set < NODES * SETS; set++)
                for (int item = 0; item < MOST_ITEMS; item++)
                    for (int unit = 0; unit < MOST_UNITS; unit++)
                        assert_int_equal(tally.runs[set][item][unit],
                                         item < tally.sets[set].items && unit < tally.sets[set].units);
            for (int slot = 0; slot < COUNT_OF(tally.slots); slot++) assert_true(tally.slots[slot] <= 1);
            assert_int_equal(tally.unlike_pieces, 0);
            if (trial % 2 && placement.threads >= NODES) assert_int_equal(tally.remote_pieces, 0);
        }
        team_destroy(team);
        placement_free(&placement);
    }
    topology_close(topology);
}

static void the_diagram_in_the_header_is_what_happens(void **state) {
    (void)state;
    struct item_set sets[] = {{.items = 2, .units = 3, .unit_cost = 1},
                              {.items = 1, .units = 3, .unit_cost = 2}};
    struct worker worker = {.count = 3, .nodes = &(struct node_threads){1, {0, 3}}};
    struct schedule schedule = schedule_make(&worker, sets, 1, COUNT_OF(sets));
    static const struct {
        int set, item, first_unit, end_unit, slot;
    } drawn[] = {{0, 0, 0, 3, NO_SLOT}, {0, 1, 0, 1, 1}, {0, 1, 1, 3, 2}, {1, 0, 0, 1, 3}, {1, 0, 1, 3, 4}};
    for (int index = 0; index < COUNT_OF(drawn); index++) {
        struct piece piece =
            schedule_piece(&schedule, 0, drawn[index].set, drawn[index].item, drawn[index].first_unit);
        assert_int_equal(piece.units.end, drawn[index].end_unit);
        assert_int_equal(piece.slot, drawn[index].slot);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_unit_runs_once_and_equal_nodes_keep_their_own),
        cmocka_unit_test(the_diagram_in_the_header_is_what_happens),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
