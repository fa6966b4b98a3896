# `make fuzz` runs the fuzzers under libFuzzer, which takes clang; see docs/dev/fuzzing.md.
FUZZ_SECONDS ?= 300
FUZZ ?= $(patsubst fuzz_%,%,$(notdir $(FUZZERS)))
FUZZ_CC ?= clang
FUZZ_PROGRAMS = $(FUZZ:%=$(BUILD)/fuzz/tests/fuzz/fuzz_%)

.PHONY: fuzz
fuzz:
	$(MAKE) BUILD=$(BUILD)/fuzz CC=$(FUZZ_CC) SANITIZERS='$(SANITIZERS) -fsanitize=fuzzer-no-link' \
		FUZZ_DRIVER= FUZZ_LDFLAGS=-fsanitize=fuzzer $(FUZZ_PROGRAMS)
	tests/fuzz/run.sh $(FUZZ_SECONDS) $(FUZZ_PROGRAMS)
