// The PAPI and perf paths, with page faults standing in for hardware events: their number is known.
#include <errno.h>
#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "probes/counters/internal.h"
#include "tests/support/fake_machine.h"

// A sanitizer's shadow memory adds an eighth to the faults.
enum { PAGES = 2000, SLACK = PAGES / 4, THREADS = 3 };

#define FAULTS(feeds)                                                                                        \
    { "perf::PAGE-FAULTS", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS, 0, feeds }
#define MINOR_FAULTS(feeds)                                                                                  \
    { "perf::MINOR-FAULTS", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MIN, 0, feeds }

static const struct event_table software = {
    .name = "software",
    .core = {FAULTS(FEEDS(L3_READS) | FEEDS(L3_MISSES) | FEEDS(DRAM_LINES)),
             MINOR_FAULTS(FEEDS(L3_READS) | FEEDS(INSTRUCTIONS))},
};

static struct error error;
static struct obstacle obstacle;
static struct topology *topology;
static struct placement placement;
static struct team *team;
static int repeats;

static int set_up(void **state) {
    (void)state;
    topology = topology_open(&error);
    placement = placement_any(topology, THREADS);
    team = team_create(topology, &placement, &error);
    return !team;
}

static int tear_down(void **state) {
    (void)state;
    team_destroy(team);
    placement_free(&placement);
    topology_close(topology);
    return 0;
}

static void fault(struct worker *worker, void *unused) {
    (void)worker, (void)unused;
    size_t page = sysconf(_SC_PAGESIZE);
    volatile char *memory =
        mmap(NULL, PAGES * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)memory, PAGES * page, MADV_NOHUGEPAGE);
    for (size_t index = 0; index < PAGES; index++) memory[index * page] = 1;
    munmap((void *)memory, PAGES * page);
}

static void fault_on_team(void *unused) {
    team_run(team, fault, unused);
    repeats++;
}

// Asks the kernel itself, so that a fault in our own opening is no skip.
static void skip_without_perf(int cpu) {
    struct perf_event_attr faults = {.type = PERF_TYPE_SOFTWARE,
                                     .size = sizeof faults,
                                     .config = PERF_COUNT_SW_PAGE_FAULTS,
                                     .exclude_kernel = cpu < 0};
    long descriptor = syscall(SYS_perf_event_open, &faults, cpu < 0 ? 0 : -1, cpu, -1, 0);
    if (descriptor >= 0 && close((int)descriptor) == 0) return;
    print_message("this machine forbids even software events: %s\n", strerror(errno));
    skip();
}

static struct counters *open_software(enum counter_choice choice) {
    skip_without_perf(-1);
    struct counters *counters = counters_create(topology, &software, choice, scratch_path("bare"));
    if (choice == COUNTERS_PAPI && !counters_any(counters) && !getenv("REQUIRE_PAPI")) {
        print_message("this PAPI does not know the CPU: %s\n",
                      counters_take(counters, team, NULL, NULL).of[QUANTITY_L3_READS].reason);
        skip();
    }
    assert_true(counters_any(counters));
    return counters;
}

static void assert_counts_every_worker(enum counter_choice choice, const char *method) {
    struct counters *counters = open_software(choice);
    for (int sample = 0; sample < 4; sample++) {
        counters_start(counters, team);
        fault_on_team(NULL);
        counters_stop(counters, team);
        fault_on_team(NULL); // between samples, and so not counted
    }
    repeats = 0;
    struct counter_values values = counters_take(counters, team, fault_on_team, NULL);
    assert_int_equal(repeats, 0);
    assert_near(values.of[QUANTITY_L3_MISSES].per_repeat, THREADS * PAGES, THREADS * SLACK);
    assert_near(values.of[QUANTITY_L3_READS].per_repeat, 2 * THREADS * PAGES, 2 * THREADS * SLACK);
    assert_near(values.of[QUANTITY_DRAM_LINES].per_repeat, THREADS * PAGES, THREADS * SLACK);
    assert_near(values.of[QUANTITY_INSTRUCTIONS].per_repeat, THREADS * PAGES, THREADS * SLACK);
    assert_contains(values.of[QUANTITY_L3_READS].method, method);
    assert_true(isnan(values.of[QUANTITY_AMX_CYCLES].rate));
    assert_true(isnan(values.of[QUANTITY_JOULES].rate));
}

static void perf_counts_every_worker(void **state) {
    (void)state;
    assert_counts_every_worker(COUNTERS_PERF, "perf");
}

static void papi_counts_every_worker(void **state) {
    (void)state;
    assert_counts_every_worker(COUNTERS_PAPI, "PAPI");
}

static void auto_prefers_papi_and_falls_back_to_perf(void **state) {
    (void)state;
    struct counters *papi = counters_create(topology, &software, COUNTERS_PAPI, scratch_path("bare"));
    bool has_papi = counters_any(papi);
    assert_counts_every_worker(COUNTERS_AUTO, has_papi ? "PAPI" : "perf");
    if (getenv("REQUIRE_PAPI")) assert_true(has_papi);
}

static void sets_with_no_sample_get_a_pass_and_cells_start_afresh(void **state) {
    (void)state;
    struct counters *counters = open_software(COUNTERS_AUTO);
    counters_start(counters, team);
    fault_on_team(NULL);
    counters_stop(counters, team);
    repeats = 0;
    struct counter_values values = counters_take(counters, team, fault_on_team, NULL);
    assert_true(repeats >= 2);
    assert_near(values.of[QUANTITY_INSTRUCTIONS].per_repeat, THREADS * PAGES, THREADS * SLACK);
    assert_true(isnan(counters_take(counters, team, NULL, NULL).of[QUANTITY_L3_READS].rate));
}

static void calibration_discards_events_that_count_something_else(void **state) {
    (void)state;
    struct counters *counters = open_software(COUNTERS_AUTO);
    counters_calibrate(counters, topology);
    assert_false(counters_any(counters));
    assert_contains(counters_take(counters, team, NULL, NULL).of[QUANTITY_DRAM_LINES].reason,
                    "discarded: on a known loop");
}

static struct calibration honest_calibration(void) {
    struct calibration calibration = {
        .streamed_bytes = 64e6, .vector_instructions = 1e6, .has_resident = true, .threads = 2, .sockets = 2};
    struct counter_value *streaming = calibration.streaming.of, *multiplying = calibration.multiplying.of;
    for (int quantity = 0; quantity < QUANTITY_COUNT; quantity++) streaming[quantity].method = "made up";
    streaming[QUANTITY_L3_READS].per_repeat = 1e6;
    streaming[QUANTITY_L3_MISSES].per_repeat = streaming[QUANTITY_DRAM_LINES].per_repeat = 0.97e6;
    streaming[QUANTITY_CONTROLLER_BYTES].per_repeat = 66e6;
    calibration.resident.of[QUANTITY_L3_READS].per_repeat = 1e6;
    calibration.resident.of[QUANTITY_L3_MISSES].per_repeat = 2e4;
    multiplying[QUANTITY_CYCLES].rate = 8e9;
    multiplying[QUANTITY_INSTRUCTIONS].per_repeat = 1.2e6;
    multiplying[QUANTITY_VECTOR_INSTRUCTIONS].per_repeat = 1e6;
    multiplying[QUANTITY_JOULES].rate = 400;
    return calibration;
}

static void calibration_judges_known_counts(void **state) {
    (void)state;
    struct calibration calibration = honest_calibration();
    for (int quantity = 0; quantity < QUANTITY_COUNT; quantity++)
        assert_true(calibration_accepts(&calibration, quantity, &obstacle));

    calibration.streaming.of[QUANTITY_CONTROLLER_BYTES].per_repeat = 32e6; // half the channels unseen
    assert_false(calibration_accepts(&calibration, QUANTITY_CONTROLLER_BYTES, &obstacle));
    assert_contains(obstacle.reason, "0.5 bytes for each one read");
    calibration.multiplying.of[QUANTITY_VECTOR_INSTRUCTIONS].per_repeat = 0; // floating point alone
    assert_false(calibration_accepts(&calibration, QUANTITY_VECTOR_INSTRUCTIONS, &obstacle));
    calibration.resident.of[QUANTITY_L3_MISSES].per_repeat = 1e6; // really L2's misses
    assert_false(calibration_accepts(&calibration, QUANTITY_L3_MISSES, &obstacle));
    calibration = honest_calibration();
    calibration.streaming.of[QUANTITY_L3_READS].per_repeat = 0; // a mesh with no cache
    assert_false(calibration_accepts(&calibration, QUANTITY_L3_READS, &obstacle));

    calibration.has_tiles = true;
    calibration.tiling.of[QUANTITY_CYCLES].rate = 3e9;
    assert_false(
        calibration_accepts(&calibration, QUANTITY_AMX_CYCLES, &obstacle)); // an event that never counts
    calibration.tiling.of[QUANTITY_AMX_CYCLES].rate = 2.9e9;
    assert_true(calibration_accepts(&calibration, QUANTITY_AMX_CYCLES, &obstacle));
    calibration.multiplying.of[QUANTITY_AMX_CYCLES].per_repeat = 5e5; // one that counts every cycle
    assert_false(calibration_accepts(&calibration, QUANTITY_AMX_CYCLES, &obstacle));
}

static void brief_absences_are_scaled_and_multiplexing_is_refused(void **state) {
    (void)state;
    double count;
    assert_true(perf_scale(950, 100, 95, &count, &obstacle));
    assert_near(count, 1000, 1e-9);
    assert_false(perf_scale(500, 100, 50, &count, &obstacle));
    assert_string_equal(obstacle.reason, "the hardware's counters are taken");
    assert_contains(obstacle.remedy, "nmi_watchdog");
    assert_false(perf_scale(0, 0, 0, &count, &obstacle));
}

static const char *set_zone(const char *zone, const char *name, const char *microjoules) {
    fake_file("rapl", kept_text("/sys/class/powercap/intel-rapl:%s/name", zone), name);
    fake_file("rapl", kept_text("/sys/class/powercap/intel-rapl:%s/max_energy_range_uj", zone),
              "262000000000");
    return fake_file("rapl", kept_text("/sys/class/powercap/intel-rapl:%s/energy_uj", zone), microjoules);
}

static void powercap_sums_the_packages_across_a_wrap(void **state) {
    (void)state;
    set_zone("0", "package-0", "1000000");
    set_zone("0:0", "dram", "0");
    struct counters *counters =
        counters_create(topology, &software, COUNTERS_AUTO, set_zone("1", "package-1", "261990000000"));
    counters_start(counters, team);
    set_zone("0", "package-0", "8000000");
    set_zone("0:0", "dram", "99000000");
    set_zone("1", "package-1", "5000000");
    counters_stop(counters, team);
    assert_near(counters_take(counters, team, NULL, NULL).of[QUANTITY_JOULES].per_repeat, 7 + 15, 1e-9);
}

// Two "controllers" that are really the kernel's software PMU on one CPU.
static void socket_pmus_are_summed_and_scaled(void **state) {
    (void)state;
    const char *root = NULL;
    for (int index = 0; index < 2; index++) {
        const char *pmu = kept_text("/sys/bus/event_source/devices/controller_%d", index);
        fake_file("uncore", kept_text("%s/type", pmu), kept_text("%d", PERF_TYPE_SOFTWARE));
        fake_file("uncore", kept_text("%s/format/event", pmu), "config:0-63");
        root = fake_file("uncore", kept_text("%s/cpumask", pmu), kept_text("%d", topology->cpus[0].os_index));
    }
    const struct socket_event events[MAX_SOCKET_EVENTS] = {
        {"controller_*", kept_text("event=%d", PERF_COUNT_SW_PAGE_FAULTS), 64, NULL}};
    struct meter *meter = socket_meter_create(root, events, QUANTITY_CONTROLLER_BYTES, &obstacle);
    if (!meter) {
        assert_null(strstr(obstacle.reason, "no PMU for it"));
        skip_without_perf(topology->cpus[0].os_index);
        fail_msg("%s", obstacle.reason);
        return;
    }
    double counts[QUANTITY_COUNT] = {0};
    assert_true(topology_bind_thread(topology, topology->cpus[0].os_index, &error));
    assert_true(meter->start(meter, team, &obstacle));
    fault(NULL, NULL);
    assert_true(meter->stop(meter, team, counts, &obstacle));
    assert_true(counts[QUANTITY_CONTROLLER_BYTES] >= 2 * 64 * PAGES); // other programs may add to it
    assert_near(fmod(counts[QUANTITY_CONTROLLER_BYTES], 64), 0, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(perf_counts_every_worker),
        cmocka_unit_test(papi_counts_every_worker),
        cmocka_unit_test(auto_prefers_papi_and_falls_back_to_perf),
        cmocka_unit_test(sets_with_no_sample_get_a_pass_and_cells_start_afresh),
        cmocka_unit_test(calibration_discards_events_that_count_something_else),
        cmocka_unit_test(calibration_judges_known_counts),
        cmocka_unit_test(brief_absences_are_scaled_and_multiplexing_is_refused),
        cmocka_unit_test(powercap_sums_the_packages_across_a_wrap),
        cmocka_unit_test(socket_pmus_are_summed_and_scaled),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
