# make check-timings   sets the times that `run --url` measures against a mock's, on two quiet CPUs

.PHONY: check-timings

check-timings: $(BUILD)/moebench $(BUILD)/tests/serving/timings
	MOEBENCH=$(abspath $(BUILD))/moebench $(BUILD)/tests/serving/timings

$(BUILD)/tests/serving/timings: %: %.o $(call objects,$(TEST_SUPPORT)) $(BUILD)/libmoebench.a
	$(CC) $(CODEGEN) $(LDFLAGS) -o $@ $^ $(LDLIBS) -lcmocka
