# make gate BASE=git-ref   builds that commit beside this tree, and gates this tree against it
# make gate-trials         measures the gate's false alarms and catches, in about an hour; run it again to resume
#
# GATE_FLAGS go to `moebench gate`. TRIALS picks from quiet, loaded, slowed, broken and, with PEER, peer and peer_long.

TRIALS ?= quiet loaded slowed broken $(if $(PEER),peer peer_long)
TRIALS_OUT ?= moebench-results/gate-trials
BASE_COMMIT = $(shell git rev-parse --verify --quiet --end-of-options '$(subst ','\'',$(BASE))^{commit}')
BASE_TREE = $(BUILD)/base/$(BASE_COMMIT)

.PHONY: gate gate-builds gate-trials tidy-gate

gate: gate-builds
	$(BUILD)/moebench gate --base $(BUILD)/moebench-base --head $(BUILD)/moebench $(GATE_FLAGS)

# The base gets this command line's CC and CFLAGS, as any sub-make does.
gate-builds:
	$(if $(BASE),,$(error Name the commit to compare with: make gate BASE=git-ref))
	$(if $(BASE_COMMIT),,$(error $(BASE) is no commit of this repository; a shallow clone has to fetch it))
	@test -d $(BASE_TREE) || { mkdir -p $(BASE_TREE).partial && git archive -o $(BASE_TREE).partial/tree.tar $(BASE_COMMIT) && \
	    tar -C $(BASE_TREE).partial -xf $(BASE_TREE).partial/tree.tar && mv $(BASE_TREE).partial $(BASE_TREE); }
	@+$(SUBMAKE) -C $(BASE_TREE) BUILD=build COMMIT=$$(git describe --always $(BASE_COMMIT)) all
	@ln -sf base/$(BASE_COMMIT)/build/moebench $(BUILD)/moebench-base
	@+$(SUBMAKE) all

gate-trials:
	@scripts/install-packages jq
	@+$(SUBMAKE) all $(addprefix $(BUILD)/moebench-,relinked planted load)
	@PEER='$(PEER)' tests/gate/trials $(BUILD) '$(TRIALS_OUT)' $(TRIALS)

# The same objects, in the order of their names spelt backwards.
$(BUILD)/moebench-relinked: $(call objects,$(SOURCES))
	@$(CC) $(CODEGEN) $(LDFLAGS) -o $@ $$(printf '%s\n' $^ | rev | LC_ALL=C sort | rev) $(LDLIBS)

$(BUILD)/moebench-planted: $(call objects,harness/main.c tests/gate/planted.c) $(BUILD)/libmoebench.a
	$(CC) $(CODEGEN) $(LDFLAGS) -Wl,--wrap=kernels_select -o $@ $^ $(LDLIBS)

$(BUILD)/moebench-load: $(call objects,tests/gate/load.c common/memory.c)
	$(CC) $(CODEGEN) $(LDFLAGS) -o $@ $^

lint: tidy-gate
tidy-gate:
	@clang-tidy --quiet tests/gate/planted.c tests/gate/load.c -- $(LANGUAGE) -fno-caret-diagnostics

-include $(BUILD)/tests/gate/planted.d $(BUILD)/tests/gate/load.d
