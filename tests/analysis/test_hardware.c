#include "analysis/hardware/hardware.h"
#include "tests/support/support.h"

static struct error error;
static struct cpu_catalogue catalogue;

static bool load_with(const char *entries) {
    return cpu_catalogue_load(scratch_text("cpus.json", entries), &catalogue, &error);
}

static void every_built_in_cpu_is_valid(void **state) {
    (void)state;
    assert_true(load_with("[]"));
    json_t *entries = json_load_file("results/data/cpus.json", JSON_REJECT_DUPLICATES, NULL);
    assert_int_equal(catalogue.count, json_array_size(entries)); // so no name is there twice
    json_decref(entries);
    assert_int_equal(cpu_find(catalogue, "Xeon-8480+", &error)->cores, 56);
    assert_null(cpu_find(catalogue, "epyc-1", &error));
    assert_contains(error.message, "predict --list");
}

static void bad_entries_are_refused_by_name(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"{\"name\": \"a\", \"cores\": 8}", "a: source is missing"},
        {"{\"name\": \"a\", \"cores\": 8.5, \"source\": \"s\"}", "cores must be a whole number"},
        {"{\"name\": \"a\", \"cores\": 8, \"source\": \"s\", \"chanels\": 2}",
         "a: chanels is an unknown field"},
        {"{\"name\": \"a\", \"cores\": 8, \"source\": \"s\", \"l3_mib\": \"32\"}", "l3_mib must be a number"},
        {"{\"name\": \"a\", \"cores\": 2, \"source\": \"s\", \"l3_domains\": 4}", "more L3 domains"},
        {"[{}]", "an entry: name is missing"},
        {"[3]", "an entry: it must be an object"},
    };
    for (int index = 0; index < COUNT_OF(cases); index++) {
        assert_false(load_with(cases[index][0]));
        assert_contains(error.message, cases[index][1]);
    }
}

static void an_entry_replaces_its_namesake_and_overrides_its_design(void **state) {
    (void)state;
    assert_true(load_with(
        "{\"name\": \"EPYC-9175F\", \"cores\": 4, \"microarchitecture\": \"zen5\", \"base_ghz\": 2, "
        "\"channels\": 12, \"mts\": 6400, \"int8_per_cycle\": 100, \"domain_gbs\": 5, \"source\": \"made up\"}"));
    struct hardware hardware;
    assert_true(hardware_from_cpu(cpu_find(catalogue, "epyc-9175f", &error), (struct machine_config){0},
                                  &hardware, &error));
    struct ceilings ceilings = hardware_ceilings(&hardware, 0);
    assert_near(ceilings.gops[ARITHMETIC_INT8], 4 * 2 * 100, 1e-9);
    assert_near(ceilings.gops[ARITHMETIC_FP32], 4 * 2 * core_design_find("zen5")->per_cycle[ARITHMETIC_FP32],
                1e-9);
    assert_near(ceilings.read_gbs, 5, 1e-3);
}

static void texts_name_sockets_and_vendors(void **state) {
    (void)state;
    assert_int_equal(sockets_named("2x EPYC 9654"), 2);
    assert_int_equal(sockets_named("4 \u00d7 Xeon 8380"), 4);
    assert_int_equal(sockets_named("Dual Xeon"), 2);
    assert_int_equal(sockets_named("9654"), 0);
    assert_int_equal(machine_vendor(&(struct machine){.cpu = "Xeon", .microarchitecture = "zen4"}),
                     VENDOR_AMD);
    assert_int_equal(machine_vendor(&(struct machine){.cpu = "AWS Graviton4"}), VENDOR_ARM);
    assert_int_equal(machine_vendor(&(struct machine){.cpu = "POWER9"}), VENDOR_UNKNOWN);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_built_in_cpu_is_valid),
        cmocka_unit_test(bad_entries_are_refused_by_name),
        cmocka_unit_test(an_entry_replaces_its_namesake_and_overrides_its_design),
        cmocka_unit_test(texts_name_sockets_and_vendors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
