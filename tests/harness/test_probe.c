// `probe` and `doctor` through the binary. Acceptance is judged on saved records, so no timing is asserted.
#include "results/fields.h"
#include "runtime/runtime.h"
#include "tests/support/fake_machine.h"

struct delivery {
    double gbs, ccd_gbs, int8_gops;
    int cores, filled, mts; // 0 modules where the firmware's table is unreadable
};

static const struct delivery AS_ORDERED = {520, 60, 17000, 16, 12, 6400};

static const char *save_probe(struct delivery delivery) {
    json_t *domains = json_array();
    for (int domain = 0; domain < 16; domain++)
        json_array_append_new(domains, json_pack("{s:i, s:i, s:f}", "domain", domain, "threads", 1,
                                                 "read_gbs", domain == 5 ? delivery.ccd_gbs : 60));
    json_t *dimms = delivery.filled ? json_pack("{s:i, s:i}", "filled", delivery.filled, "mts", delivery.mts)
                                    : json_pack("{s:s}", "reason", "run as root");
    json_t *record =
        json_pack("{s:i, s:s, s:{s:s, s:i, s:i, s:i, s:o}, s:f, s:[{s:i, s:i, s:f, s:f}], s:o}", "schema", 1,
                  "kind", "probe", "machine", "cpu", "AMD EPYC 9175F 16-Core Processor", "sockets", 1,
                  "cores", delivery.cores, "machine_cores", delivery.cores, "dimms", dimms, "best_read_gbs",
                  delivery.gbs, "ceilings", "threads", delivery.cores, "cores", delivery.cores, "read_gbs",
                  delivery.gbs, "int8_gops", delivery.int8_gops, "l3_domains", domains);
    assert_int_equal(json_dump_file(record, scratch_path("probe.json"), 0), 0);
    json_decref(record);
    return scratch_path("probe.json");
}

static void assert_rejected(struct delivery delivery, const char *cause) {
    struct outcome outcome = MOEBENCH("probe", "--machine", save_probe(delivery), "--expect", "epyc-9175f");
    assert_int_equal(outcome.status, 1);
    assert_contains(outcome.err, cause);
}

static void the_ordered_server_is_accepted(void **state) {
    (void)state;
    json_t *record = outcome_json(
        MOEBENCH("probe", "--machine", save_probe(AS_ORDERED), "--expect", "epyc-9175f", "--json"));
    assert_true(field_is_true(record, "acceptance.passed"));
    assert_near(field_number(record, "theoretical.gbs"), 614.4, 1e-6);
    assert_near(field_number(record, "theoretical.share"), 520 / 614.4, 1e-4);
    json_decref(record);
    assert_succeeded(MOEBENCH("probe", "--machine",
                              save_probe((struct delivery){200, 60, 17000, 16, 6, 4800}), "--expect",
                              "epyc-9175f", "--channels", "6", "--mts", "4800"));
}

static void each_fault_is_named(void **state) {
    (void)state;
    assert_rejected((struct delivery){260, 60, 17000, 16, 6, 6400}, "half the channels");
    assert_rejected((struct delivery){260, 60, 17000, 16, 0, 0}, "half the channels");
    assert_rejected((struct delivery){455, 60, 17000, 16, 12, 5600}, "slower DIMM speed");
    assert_rejected((struct delivery){380, 60, 17000, 16, 0, 0}, "slower DIMM speed, about 4800 MT/s");
    assert_rejected((struct delivery){170, 60, 17000, 16, 0, 0}, "about 4 of 12 channels");
    assert_rejected((struct delivery){520, 60, 8500, 8, 12, 6400}, "8 of 16 cores");
    assert_rejected((struct delivery){520, 30, 17000, 16, 12, 6400}, "domain 5");
    assert_rejected((struct delivery){520, 60, 9000, 16, 12, 6400}, "power cap");
    struct outcome other = MOEBENCH("probe", "--machine", save_probe(AS_ORDERED), "--expect", "epyc-9755");
    assert_int_equal(other.status, 1);
    assert_contains(other.err, "not the epyc-9755");
}

// Two links of 100 GB/s cannot draw 65% of twelve channels' 614.
static void a_cpu_too_small_for_its_memory_is_not_blamed(void **state) {
    (void)state;
    const char *cpus = scratch_text(
        "small.json",
        "{\"name\": \"small\", \"cores\": 16, \"l3_domains\": 2, \"domain_gbs\": 100, "
        "\"match\": \"9175F\", \"microarchitecture\": \"zen5\", \"channels\": 12, \"mts\": 6400, \"source\": \"made up\"}");
    for (int gbs = 180; gbs > 0; gbs -= 90) {
        struct outcome outcome =
            MOEBENCH("probe", "--machine", save_probe((struct delivery){gbs, 60, 17000, 16, 0, 0}),
                     "--expect", "small", "--cpus", cpus);
        assert_int_equal(outcome.status, gbs < 130);
        assert_contains(outcome.out, gbs < 130 ? "Likely cause" : "can draw only about 200");
        assert_int_equal(strstr(outcome.out, "Accepted as small, on 3 of 7 checks;") != NULL, gbs > 130);
    }
}

static void users_add_cpus(void **state) {
    (void)state;
    const char *entry =
        "\xef\xbb\xbf{\"name\": \"Mine\", \"cores\": 16,\r\n\"channels\": 12, \"mts\": 6000, \"source\": \"a quote\"}\r\n";
    assert_succeeded(MOEBENCH("probe", "--machine", save_probe(AS_ORDERED), "--expect", "mine", "--cpus",
                              scratch_text("cpus.json", entry)));
    setenv("XDG_CONFIG_HOME", fake_file("config", "/moebench/cpus.json", entry), 1);
    assert_succeeded(MOEBENCH("probe", "--machine", save_probe(AS_ORDERED), "--expect", "mine"));
    unsetenv("XDG_CONFIG_HOME");
}

static void bad_input_is_refused_before_measuring(void **state) {
    (void)state;
    assert_refused(MOEBENCH("probe", "--expect", "pentium"), 2, "unknown CPU 'pentium'");
    assert_refused(MOEBENCH("probe", "--mts", "4800"), 2, "need --expect");
    assert_refused(MOEBENCH("probe", "--expect", "yitian-710"), 2, "give --channels and --mts");
    assert_refused(MOEBENCH("probe", "--expect", "epyc-7763", "--channels", "16"), 2, "for one socket");
    assert_refused(
        MOEBENCH("probe", "--machine", scratch_text("run.json", "{\"schema\": 1, \"kind\": \"run\"}")), 2,
        "not a record of");
    assert_refused(MOEBENCH("probe", "-t", "4096"), 3, "4096 threads");
}

static void a_real_probe_fills_its_record_and_report(void **state) {
    (void)state;
    json_t *record = outcome_json(MOEBENCH("probe", "-t", "1", "--json", "--out", scratch_path("out")));
    assert_int_equal(json_array_size(field_at(record, "ceilings")), 1);
    const json_t *ceilings = json_array_get(field_at(record, "ceilings"), 0);
    assert_true(field_number(ceilings, "read_gbs") > 0 && field_number(ceilings, "int8_gops") > 0);
    assert_true(field_number(json_array_get(field_at(record, "ladder.rungs"), 20), "latency_ns") > 0);
    assert_int_equal(json_array_size(field_at(record, "pages")), 2);
    glob_t reports = system_glob("%s/probe-*.html", scratch_path("out"));
    assert_int_equal(reports.gl_pathc, 1);
    assert_contains(file_contents(reports.gl_pathv[0], NULL), "Cache ladder: latency");
    globfree(&reports);
    json_decref(record);
}

static void doctor_says_why_a_counter_does_not_work(void **state) {
    (void)state;
    json_t *record = outcome_json(MOEBENCH("doctor", "--counters", "off", "--json"));
    assert_true(json_is_false(field_at(record, "counters.cycles.works")));
    assert_contains(field_text(record, "counters.cycles.reason"), "counters are off");
    assert_non_null(field_at(record, "settings.steal_time.value"));
    json_decref(record);
    assert_contains(MOEBENCH("doctor").out, "huge_pages");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_ordered_server_is_accepted),
        cmocka_unit_test(each_fault_is_named),
        cmocka_unit_test(a_cpu_too_small_for_its_memory_is_not_blamed),
        cmocka_unit_test(users_add_cpus),
        cmocka_unit_test(bad_input_is_refused_before_measuring),
        cmocka_unit_test(a_real_probe_fills_its_record_and_report),
        cmocka_unit_test(doctor_says_why_a_counter_does_not_work),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
