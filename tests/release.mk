# The comparison with what releases printed.
$(BUILD)/tests/release/test_release: $(BUILD)/tests/release/difference.o

.PHONY: tidy-release
lint: tidy-release
tidy-release:
	@clang-tidy --quiet tests/release/difference.c -- $(LANGUAGE) -fno-caret-diagnostics

-include $(BUILD)/tests/release/difference.d
