# make predict-check   runs models that the fit never saw, and shows predict's error on them
# make predict-fit     runs the fitting models, and rewrites their part of results/data/fitted.json; build again
#
# Every model runs once in each of PREDICT_ROUNDS, straight after a probe of its own. A round takes 5 to 6 minutes.
# The records stay in PREDICT_OUT: remove it to measure again.

PREDICT_OUT ?= moebench-results/predict
PREDICT_ROUNDS ?= 1 2
PREDICT_RUN = $(BUILD)/moebench run -t $(THREADS) -n 32 -r 5 --counters off

# A name is MODEL@QUANTISATION@LAYERS@SWEEP. No model is in both lists.
FITTING := gpt-oss-20b@mxfp4@2@plain olmoe-1b-7b@q4_k_s@4@plain llama-3.1-8b@q4_k_m@2@plain \
           phi-3-mini@q8_0@2@plain minimax-m2@q2_k@2@plain tinyllama-1.1b@q5_0@6@parallel \
           qwen3-4b@iq4_xs@2@deep glm-4.5-air@q3_k_m@2@plain gemma-2b@q4_0@2@deep olmoe-1b-7b@q6_k@3@parallel
CHECKING := qwen3-30b-a3b@q4_k_m@3@plain qwen3-30b-a3b@q8_0@2@deep llama-3.2-3b@q4_0@3@plain \
            deepseek-v2-lite@q5_k_m@3@deep granite-3.1-1b-a400m@q4_k_m@6@parallel qwen3-1.7b@q6_k@3@parallel \
            mistral-7b@iq4_nl@2@plain qwen2.5-7b@q4_1@2@plain llama-3.2-1b@q3_k_s@4@deep
SWEEP_plain := -p 128
SWEEP_deep := -p 64 -d 4k
SWEEP_parallel := -p 256 --parallel 1,4

predict_part = $(word $1,$(subst @, ,$(notdir $*)))
predict_records = $(foreach round,$(PREDICT_ROUNDS),$(patsubst %,$(PREDICT_OUT)/$1/%@$(round).json,$2))
PREDICT_MEASURE = $(MAKE) --no-print-directory -j1

.PHONY: predict-check predict-fit
predict-check:
	@$(SUBMAKE) all
	@$(PREDICT_MEASURE) $(call predict_records,checking,$(CHECKING))
	$(BUILD)/moebench fit --check $(PREDICT_OUT)/checking

predict-fit:
	@$(SUBMAKE) all
	@$(PREDICT_MEASURE) $(call predict_records,fitting,$(FITTING))
	$(BUILD)/moebench fit $(PREDICT_OUT)/fitting --out results/data/fitted.json

$(PREDICT_OUT)/%.json:
	@mkdir -p $(@D)
	$(BUILD)/moebench probe -t $(THREADS) --json > $@.part && mv $@.part $(@:.json=.probe.json)
	$(PREDICT_RUN) -m $(call predict_part,1):$(call predict_part,2) --layers $(call predict_part,3) \
	    $(SWEEP_$(call predict_part,4)) --json > $@.part && mv $@.part $@
