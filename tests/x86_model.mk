# make check-model               runs tests/kernels on a software model of the x86 instructions beyond AVX2
# make build/model/moebench      the binary on that model, for the oracle; it runs `logits` and nothing else
#
# The model's objects come first in the link, so the library's own versions of them are left out.
ifeq ($(ARCH),x86_64)

MODEL := $(BUILD)/model
MODEL_SOURCES := $(filter-out %/guard.c tests/kernels/model/test_%,$(wildcard tests/kernels/model/*.c))
MODELLED_SOURCES := $(wildcard $(patsubst %,kernels/x86/%/*.c,$(filter-out avx2,$(ISAS))))
MODEL_OBJECTS := $(call objects,$(MODEL_SOURCES)) $(MODELLED_SOURCES:%.c=$(MODEL)/%.o)
MODEL_SUITES := $(patsubst %.c,$(MODEL)/%,$(wildcard tests/kernels/test_*.c tests/kernels/model/test_*.c))

$(call objects,tests/kernels/model/arithmetic.c tests/kernels/model/tiles.c): CPPFLAGS += $(FLAGS_avx2)

# SANITIZED turns off the forced inlining, under which 64-byte vectors in AVX2 compile slowly.
$(MODEL)/kernels/%.o: kernels/%.c
	@mkdir -p $(@D)
	@echo "CC $< (modelled)"
	@$(CC) $(LANGUAGE) $(WARNINGS) -Wno-psabi $(CODEGEN) $(FLAGS_avx2) -DSANITIZED -O1 -g1 \
	    -include tests/kernels/model/instructions.h -MMD -MP -c -o $@ $<

$(MODEL)/moebench: $(call objects,harness/main.c tests/kernels/model/guard.c) $(MODEL_OBJECTS) $(BUILD)/libmoebench.a
	@$(CC) $(CODEGEN) $(LDFLAGS) -Wl,--wrap=main -o $@ $^ $(LDLIBS)

$(MODEL_SUITES): $(MODEL)/%: $(BUILD)/%.o $(call objects,$(TEST_SUPPORT)) $(MODEL_OBJECTS) $(BUILD)/libmoebench.a
	@mkdir -p $(@D)
	@$(CC) $(CODEGEN) $(LDFLAGS) -o $@ $^ $(LDLIBS) -lcmocka -lpfm

.PHONY: check-model
check-model: $(MODEL_SUITES) $(MODEL)/moebench
	@status=0; for suite in $(MODEL_SUITES); do MOEBENCH=$(abspath $(MODEL))/moebench $$suite || status=1; done; exit $$status

.PHONY: tidy-model
lint: tidy-model
tidy-model:
	@clang-tidy --quiet $(wildcard tests/kernels/model/*.c) -- $(LANGUAGE) $(FLAGS_avx2) -fno-caret-diagnostics

-include $(MODEL_OBJECTS:.o=.d) $(wildcard $(BUILD)/tests/kernels/model/*.d)
endif
