// What `run` records about the nodes that the weights lie on.
#include <stdlib.h>

#include "harness/engines/internal.h"
#include "tests/support/fake_machine.h"

static const json_t *item_of(const json_t *object, const char *path, size_t index) {
    return json_array_get(field_at(object, path), index);
}

static void a_node_that_spilled_is_recorded_with_a_warning(void **state) {
    (void)state;
    struct topology *topology = fake_topology("package:2 [numa] l3:1 core:2 pu:1");
    for (int spills = 0; spills <= 1; spills++) {
        struct weights weights = {.numa = {topology, NUMA_SPLIT, {2, {0, 1, 4}}},
                                  .nodes = 2,
                                  .arenas = {{.used = 100}, {.used = 300}},
                                  .residences = {{{1, 0}}, {{0.4 * spills, 1 - 0.4 * spills}}}};
        struct engine_facts engine = BLANK(engine_facts);
        native_note_pages(&weights, &engine);
        assert_near(engine.pages.placed.value, spills ? 0.7 : 1, 1e-9);
        assert_near(engine.pages.nodes.values->intended, 0.25, 1e-9);
        assert_near(engine.pages.nodes.values->found, spills ? 0.55 : 0.25, 1e-9);
        assert_int_equal(engine.warnings.count, spills);
        if (spills) assert_contains(engine.warnings.values[0], "30% of the weights");
    }
    topology_close(topology);
}

static bool is_flagged(const json_t *cell) {
    const json_t *last = item_of(cell, "flags", json_array_size(field_at(cell, "flags")) - 1);
    return last && !strcmp(json_string_value(last), "remote_weights");
}

static void a_cell_says_how_many_of_its_reads_were_local(void **state) {
    (void)state;
    setenv("HWLOC_SYNTHETIC", "package:2 [numa] l3:1(size=1MB) core:1 pu:1", 1);
    for (int policy = NUMA_SPLIT; policy <= NUMA_INTERLEAVE; policy++) {
        json_t *record =
            outcome_json(MOEBENCH("run", "-m", tiny_model(), "-t", "1,2", "-p", "0", "-n", "2", "-r", "1",
                                  "--counters", "off", "--numa", numa_policy_names[policy], "--json"));
        assert_string_equal(field_text(record, "workload.numa"), numa_policy_names[policy]);
        assert_string_equal(field_text(item_of(record, "contenders", 0), "engine.pages.placed.source"),
                            "unavailable");
        const json_t *alone = item_of(record, "cells", 0), *both = item_of(record, "cells", 1);
        assert_string_equal(field_text(alone, "local_weights.source"), "modelled");
        assert_near(field_number(alone, "local_weights.value"), 0.5, 0.1);
        assert_int_equal(is_flagged(alone), policy == NUMA_SPLIT);
        assert_near(field_number(both, "local_weights.value"), policy == NUMA_SPLIT ? 1 : 0.5, 0.05);
        assert_false(is_flagged(both));
        json_decref(record);
    }
    unsetenv("HWLOC_SYNTHETIC");
    assert_refused(MOEBENCH("run", "-m", tiny_model(), "--numa", "distribute"), 2, "interleave");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_node_that_spilled_is_recorded_with_a_warning),
        cmocka_unit_test(a_cell_says_how_many_of_its_reads_were_local),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
