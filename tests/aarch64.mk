# On an x86-64 Debian machine, by scripts/cross-aarch64:
#
# make check-aarch64   runs the suites that depend on the architecture under QEMU, as several CPUs
# make test-aarch64    runs every suite under QEMU, as QEMU_CPU or else with 256-bit SVE
# make tidy-aarch64    runs clang-tidy on the Arm kernels; `make lint` includes it
ifeq ($(ARCH),x86_64)

.PHONY: check-aarch64 test-aarch64 tidy-aarch64

EMULATED := MOEBENCH=$(abspath build/aarch64/emulated-moebench) scripts/cross-aarch64 run
ARM_KERNEL_SUITES := $(patsubst %.c,build/aarch64/%,$(wildcard tests/kernels/test_*.c))
ARM_PROBE_SUITES := $(addprefix build/aarch64/tests/probes/test_,events machine peaks)
ARM_SUPPORT_SUITE := build/aarch64/tests/harness/test_isa_support

# $(call run_as,CPU,the ISAs that it must get,more suites)
run_as = @echo "=== QEMU as $1"; set -e; for suite in $(ARM_SUPPORT_SUITE) $3; do \
    QEMU_CPU=$1 EXPECTED_ISAS="$2" REQUIRED_PMUS="arm_n1 arm_v1 arm_n2 arm_v2" $(EMULATED) $$suite; done
SVE_128 := max,sve128=on
SVE_256 := max,sve256=on
SVE_512 := max,sve512=on

check-aarch64:
	scripts/cross-aarch64 make all $(ARM_SUPPORT_SUITE) $(ARM_KERNEL_SUITES) $(ARM_PROBE_SUITES)
	$(call run_as,cortex-a72,scalar)
	$(call run_as,neoverse-n1,scalar neon,$(ARM_KERNEL_SUITES))
	$(call run_as,$(SVE_128),scalar neon i8mm)
	$(call run_as,$(SVE_256),scalar neon i8mm sve,$(ARM_KERNEL_SUITES) $(ARM_PROBE_SUITES))
	$(call run_as,$(SVE_512),scalar neon i8mm)
	QEMU_CPU=neoverse-n1 build/aarch64/emulated-moebench doctor

test-aarch64:
	scripts/cross-aarch64 make all suites
	@status=0; for suite in $(patsubst %.c,build/aarch64/%,$(TEST_SOURCES)); do \
	    QEMU_CPU=$${QEMU_CPU:-$(SVE_256)} $(EMULATED) $$suite || status=1; done; exit $$status

lint: tidy-aarch64
tidy-aarch64:
	@scripts/cross-aarch64 make LANGUAGE="$(LANGUAGE) --target=aarch64-linux-gnu" \
	    $(addprefix tidy/,$(wildcard kernels/arm/*.c kernels/arm/*/*.c))

endif
