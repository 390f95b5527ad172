#include <stdatomic.h>

#include "engine/schedule/schedule.h"
#include "tests/support/fake_machine.h"

enum { NODES = 3, LOTS = 4, MOST_ITEMS = 40, MOST_UNITS = 9, MOST_THREADS = 13, TRIALS = 60 };

struct tally {
    struct lot lots[NODES * LOTS];
    atomic_int runs[NODES * LOTS][MOST_ITEMS][MOST_UNITS], slots[SLOTS_PER_WORKER * MOST_THREADS];
    atomic_int remote_pieces, unlike_pieces;
};

struct visit {
    struct tally *tally;
    struct division division;
};

static void note_piece(void *state, struct piece piece) {
    const struct visit *visit = state;
    struct tally *tally = visit->tally;
    for (int item = piece.items.first; item < piece.items.end; item++)
        for (int unit = piece.units.first; unit < piece.units.end; unit++)
            tally->runs[piece.node * LOTS + piece.lot][item][unit]++;
    if (piece.slot != UNCUT) tally->slots[piece.slot]++;
    tally->remote_pieces += piece.node != visit->division.worker->cpu.node;
    struct piece found =
        division_piece(&visit->division, piece.node, piece.lot, piece.items.first, piece.units.first);
    tally->unlike_pieces += found.slot != piece.slot || found.units.end != piece.units.end;
}

static void divide_and_run(struct worker *worker, void *argument) {
    struct lot lots[NODES * LOTS];
    struct visit visit = {.tally = argument};
    memcpy(lots, visit.tally->lots, sizeof lots);
    visit.division = division_make(worker, lots, NODES, LOTS);
    division_run(&visit.division, 5, note_piece, &visit);
}

// Odd trials have the same lots on every node; some lots are empty.
static void draw_lots(struct tally *tally, int trial) {
    for (int index = 0; index < NODES * LOTS; index++) {
        uint64_t bits = random_at(trial, trial % 2 ? index % LOTS : index);
        tally->lots[index] = (struct lot){.items = (int)(bits % (trial % 3 ? 3 : MOST_ITEMS)),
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
            struct tally tally = {0};
            draw_lots(&tally, trial);
            team_run(team, divide_and_run, &tally);
            for (int lot = 0; lot < NODES * LOTS; lot++)
                for (int item = 0; item < MOST_ITEMS; item++)
                    for (int unit = 0; unit < MOST_UNITS; unit++)
                        assert_int_equal(tally.runs[lot][item][unit],
                                         item < tally.lots[lot].items && unit < tally.lots[lot].units);
            for (int slot = 0; slot < COUNT_OF(tally.slots); slot++) assert_true(tally.slots[slot] <= 1);
            assert_int_equal(tally.unlike_pieces, 0);
            if (trial % 2 && placement.threads >= NODES) assert_int_equal(tally.remote_pieces, 0);
        }
        team_destroy(team);
        placement_free(&placement);
    }
    topology_close(topology);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_unit_runs_once_and_equal_nodes_keep_their_own)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
