# make compare PEER=path/to/llama-bench        the depth-0 rows, from a fresh run
# make compare PEER=path/to/llama-bench FULL=1 also other types, depths and parallel sequences; run it again to resume
#
# PEER may name several programs; ratios are to the first. Only the last runs parallel sequences, which
# ik_llama.cpp cannot. THREADS, ROUNDS and PEER_FLAGS are passed on.
# The tunable gives a peer huge pages, which our engine asks for itself.

THREADS ?= 1,2
ROUNDS ?= $(if $(FULL),3,2)
comma := ,
MOST_THREADS = $(lastword $(subst $(comma), ,$(THREADS)))
COMPARE_OUT ?= moebench-results/compare$(if $(FULL),-full)
peer_options = $(foreach peer,$1,--engine '$(peer)' --engine-flags '$(PEER_FLAGS)')
compare_run = GLIBC_TUNABLES=glibc.malloc.hugetlb=1 \
              $(BUILD)/moebench run -m scripts/compare/$1 $2 -n 32 -r $(ROUNDS) --counters off --engine moebench \
              --out '$(COMPARE_OUT)' $(if $(FULL),--resume)
define newline


endef
compare_alone = $(foreach model,$1,$(call compare_run,$(model),$2)$(newline))
compare_each = $(call compare_alone,$1,$2 $(call peer_options,$(PEER)))
compare_last = $(call compare_alone,$1,$2 $(call peer_options,$(lastword $(PEER))))

.PHONY: compare always
compare:
	$(if $(PEER),,$(error Name the peer: make compare PEER=path/to/llama-bench))
	@$(SUBMAKE) all
	@$(call compare_each,Q.json:q4_k_m K.json:q4_k_m L.json:q4_k_m L.json:q4_0,-t $(THREADS))
	@$(call compare_each,H.json:q4_k_m I.json:ud-q2_k_xl G.json:q4_k_m V.json:mxfp4,-t $(MOST_THREADS))
ifdef FULL
	@$(call compare_each,Q.json:q4_k_m Q.json:mxfp4,-t $(MOST_THREADS) -p 33$(comma)512)
	@$(call compare_each,Q.json:q8_0,--layers 8 -t $(MOST_THREADS) -p 33$(comma)512)
	@$(call compare_last,Q.json:q4_k_m K.json:q4_k_m,-t $(MOST_THREADS) -p 0 --parallel 8$(comma)32)
	@$(call compare_last,H.json:q4_k_m,-t $(MOST_THREADS) -p 0 --parallel 8)
	@$(call compare_each,Q.json:q4_k_m K.json:q4_k_m,-t $(MOST_THREADS) -d 16k --kv f16$(comma)q8_0)
	@$(call compare_each,H.json:q4_k_m G.json:q4_k_m V.json:mxfp4,-t $(MOST_THREADS) -d 16k)
	@$(call compare_alone,G.json:q4_k_m V.json:mxfp4,-t $(MOST_THREADS) -d 128k)
endif
	@$(BUILD)/moebench report '$(COMPARE_OUT)' --out '$(COMPARE_OUT)/report.html'

# The commit goes into every record. Its file changes only when the commit does.
COMMIT := $(shell test -e .git && git describe --always --dirty 2>/dev/null)
$(BUILD)/harness/cli/version.o: CPPFLAGS += -DMOEBENCH_COMMIT='"$(COMMIT)"'
$(BUILD)/harness/cli/version.o: $(BUILD)/commit
$(BUILD)/commit: always
	@mkdir -p $(@D)
	@echo '$(COMMIT)' | cmp -s - $@ || echo '$(COMMIT)' > $@
