# make check-model               runs tests/kernels on an emulator of the x86 instructions beyond AVX2
# make build/model/moebench      the binary on that emulator, for the oracle; it runs `logits` and nothing else
#
# The emulator's objects come first in the link, so the library's own versions of them are left out.
ifeq ($(ARCH),x86_64)

EMULATOR := $(BUILD)/model
EMULATOR_SOURCES := $(filter-out %/guard.c tests/kernels/emulator/test_%,$(wildcard tests/kernels/emulator/*.c))
EMULATED_SOURCES := $(wildcard $(patsubst %,kernels/x86/%/*.c,$(filter-out avx2,$(ISAS))))
EMULATOR_OBJECTS := $(call objects,$(EMULATOR_SOURCES)) $(EMULATED_SOURCES:%.c=$(EMULATOR)/%.o)
EMULATOR_SUITES := $(patsubst %.c,$(EMULATOR)/%,$(wildcard tests/kernels/test_*.c tests/kernels/emulator/test_*.c))

$(call objects,tests/kernels/emulator/arithmetic.c tests/kernels/emulator/tiles.c): CPPFLAGS += $(FLAGS_avx2)

# SANITIZED turns off the forced inlining, under which 64-byte vectors in AVX2 compile slowly.
$(EMULATOR)/kernels/%.o: kernels/%.c
	@mkdir -p $(@D)
	@echo "CC $< (emulated)"
	@$(CC) $(LANGUAGE) $(WARNINGS) -Wno-psabi $(CODEGEN) $(FLAGS_avx2) -DSANITIZED -O1 -g1 \
	    -include tests/kernels/emulator/instructions.h -MMD -MP -c -o $@ $<

$(EMULATOR)/moebench: $(call objects,harness/main.c tests/kernels/emulator/guard.c) $(EMULATOR_OBJECTS) $(BUILD)/libmoebench.a
	@$(CC) $(CODEGEN) $(LDFLAGS) -Wl,--wrap=main -o $@ $^ $(LDLIBS)

$(EMULATOR_SUITES): $(EMULATOR)/%: $(BUILD)/%.o $(call objects,$(TEST_SUPPORT)) $(EMULATOR_OBJECTS) $(BUILD)/libmoebench.a
	@mkdir -p $(@D)
	@$(CC) $(CODEGEN) $(LDFLAGS) -o $@ $^ $(LDLIBS) -lcmocka -lpfm

.PHONY: check-model
check-model: $(EMULATOR_SUITES) $(EMULATOR)/moebench
	@status=0; for suite in $(EMULATOR_SUITES); do MOEBENCH=$(abspath $(EMULATOR))/moebench $$suite || status=1; done; exit $$status

.PHONY: tidy-emulator
lint: tidy-emulator
tidy-emulator:
	@clang-tidy --quiet $(wildcard tests/kernels/emulator/*.c) -- $(LANGUAGE) $(FLAGS_avx2) -fno-caret-diagnostics

-include $(EMULATOR_OBJECTS:.o=.d) $(wildcard $(BUILD)/tests/kernels/emulator/*.d)
endif
