#include "analysis/hardware/hardware.h"
#include "probes/machine/machine.h"
#include "tests/support/fake_machine.h"

static struct error error;

static void add_module(const char *machine, int slot, int megabytes, int type, int mts) {
    uint8_t entry[0x2a] = {
        17, 0x28, [0x0c] = megabytes & 0xff, megabytes >> 8, [0x12] = type, [0x20] = mts & 0xff, mts >> 8};
    fake_bytes(machine, kept_text("/sys/firmware/dmi/entries/17-%d/raw", slot), entry, sizeof entry);
}

static void modules_are_counted_on_bare_metal_alone(void **state) {
    (void)state;
    enum { DDR5 = 0x22, FLASH = 0x09 };
    add_module("metal", 0, 0x7fff, DDR5, 6400);
    add_module("metal", 1, 0, 2, 0);
    add_module("metal", 2, 0x4000, DDR5, 4800);
    add_module("metal", 3, 32, FLASH, 33);
    struct topology *topology = fake_topology("pack:1 l3:16(size=33554432) core:1 pu:2");
    struct machine machine =
        machine_read(topology, fake_file("metal", "/proc/cpuinfo",
                                         "model name\t: AMD EPYC 9175F 16-Core Processor  \nflags\t\t: fpu"));
    assert_string_equal(machine.cpu, "AMD EPYC 9175F 16-Core Processor");
    assert_int_equal(machine.l3_bytes, 512 << 20);
    assert_int_equal(machine.dimms.slots, 3);
    assert_int_equal(machine.dimms.filled, 2);
    assert_int_equal(machine.dimms.mts, 4800);
    struct cpu_catalogue catalogue;
    assert_true(cpu_catalogue_load(scratch_text("none.json", "[]"), &catalogue, &error));
    assert_string_equal(cpu_recognise(catalogue, &machine)->name, "epyc-9175f");

    struct machine vm =
        machine_read(topology, fake_file("metal", "/proc/cpuinfo", "flags\t\t: fpu hypervisor"));
    assert_int_equal(vm.dimms.source, DIMMS_UNAVAILABLE);
    assert_null(cpu_recognise(catalogue, &vm));
    topology_close(topology);
}

static void each_bad_setting_is_found_with_its_fix(void **state) {
    (void)state;
    static const struct {
        const char *setting, *path, *good, *bad;
    } cases[] = {
        {"governor", "/sys/devices/system/cpu/cpu1/cpufreq/scaling_governor", "performance", "powersave"},
        {"boost", "/sys/devices/system/cpu/intel_pstate/no_turbo", "0", "1"},
        {"huge_pages", "/sys/kernel/mm/transparent_hugepage/enabled", "always [madvise] never",
         "always madvise [never]"},
        {"numa_balancing", "/proc/sys/kernel/numa_balancing", "0", "1"},
        {"swap", "/proc/meminfo", "MemTotal: 9000000 kB\nSwapTotal: 800000 kB\nSwapFree: 800000 kB",
         "MemTotal: 9000000 kB\nSwapTotal: 800000 kB\nSwapFree: 1000 kB"},
        {"cpu_quota", "/sys/fs/cgroup/cpu.max", "max 100000", "100000 100000"},
        {"memory_limit", "/sys/fs/cgroup/memory.max", "max", "1000000000"},
        {"counter_permission", "/proc/sys/kernel/perf_event_paranoid", "2", "4"},
        {"steal_time", "/proc/stat", "cpu0 900 0 0 50 0 0 0 1\ncpu7 1 0 0 0 0 0 0 999",
         "cpu0 900 0 0 50 0 0 0 100"},
    };
    struct topology *topology = fake_topology("pack:2 [numa] core:1 pu:1");
    fake_file("tuned", "/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor", "performance");
    const char *root = fake_file("tuned", "/proc/self/cgroup", "0::/");
    for (int is_bad = 0; is_bad < 2; is_bad++) {
        for (int index = 0; index < COUNT_OF(cases); index++)
            fake_file("tuned", cases[index].path, is_bad ? cases[index].bad : cases[index].good);
        struct settings settings = settings_read(topology, root);
        for (int index = 0; index < COUNT_OF(cases); index++) {
            bool is_right = false;
            FOR_EACH (setting, settings)
                if (text_equals(setting->name, cases[index].setting))
                    is_right = *setting->value && (*setting->fix != 0) == is_bad;
            if (!is_right) fail_msg("%s", cases[index].setting);
        }
    }
    topology_close(topology);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(modules_are_counted_on_bare_metal_alone),
        cmocka_unit_test(each_bad_setting_is_found_with_its_fix),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
