# `make` builds the host tool. image/builder/Dockerfile runs `make gate entrypoint`.
# See docs/dev/development.md.
VERSION := 0.1.0
BUILD ?= build
PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -g
# tests/run.sh sets this to -Werror; a newer compiler's new warning must not stop a user's build.
WERROR ?=

WARNINGS := -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wformat=2 -Wundef -Wvla \
	-Wstrict-prototypes -Wmissing-prototypes -Wimplicit-fallthrough -Wno-overlength-strings
accepted = $(foreach flag,$(1),$(shell $(CC) -Werror $(flag) -xc -S -o - /dev/null >/dev/null 2>&1 && echo $(flag)))
HARDENING := -fstack-protector-strong -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2 -fPIE \
	$(call accepted,-fstack-clash-protection -fcf-protection -mbranch-protection=standard)
LINK_HARDENING := -Wl,-z,relro,-z,now,-z,noexecstack
# The C library has no static PIE on some processors.
STATIC = $(if $(wildcard $(shell $(CC) -print-file-name=rcrt1.o)),-static-pie,-static) $(LINK_HARDENING)
SANITIZERS := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer

LINKED := jansson libsodium
# The host tool loads these on demand (src/os/dynload.c), so only their headers count.
LOADED := libcurl libgit2 libarchive libnghttp2 libfyaml
ifeq ($(shell uname -s),Darwin)
PKG_CONFIG := PKG_CONFIG_PATH="$$PKG_CONFIG_PATH:$$(brew --prefix libarchive)/lib/pkgconfig" $(PKG_CONFIG)
SYSTEM_LIBS := -liconv
# wslay has no pkg-config file on Debian.
WSLAY_PREFIX := $(shell brew --prefix wslay)
HOST_ONLY := 1
else
SYSTEM_LIBS := -pie $(LINK_HARDENING) -ldl
endif
# An upgrade removes a version's folder in Homebrew's Cellar, and keeps its link in opt.
libdir = $(shell $(PKG_CONFIG) --variable=libdir $(1) 2>/dev/null | sed 's|/Cellar/\([^/]*\)/[^/]*|/opt/\1|')
LIBS := $(shell $(PKG_CONFIG) --libs $(LINKED))
# For the gate alone. Debian 12 has llhttp only as C sources, in the package node-llhttp.
ifneq ($(wildcard /usr/include/llhttp.h),)
LLHTTP_LIBS := -lllhttp
else ifneq ($(wildcard /usr/share/llhttp/llhttp.c),)
LLHTTP_FLAGS := -isystem /usr/share/include/llhttp
LLHTTP_OBJECTS := $(patsubst %,$(BUILD)/llhttp/%.o,api http llhttp)
endif
GATE_LIBS = $(shell $(PKG_CONFIG) --libs openssl libevent_core zlib) $(LLHTTP_LIBS) -pthread
DEFINES := -std=c11 -D_GNU_SOURCE -D_DARWIN_C_SOURCE -D_FILE_OFFSET_BITS=64 -Ilib -Isrc -I. \
	-DSANDBOX_VERSION='"$(VERSION)"' -DCURL_LIBDIR='"$(call libdir,libcurl)"' \
	-DGIT2_LIBDIR='"$(call libdir,libgit2)"' -DARCHIVE_LIBDIR='"$(call libdir,libarchive)"' \
	-DNGHTTP2_LIBDIR='"$(call libdir,libnghttp2)"' -DFYAML_LIBDIR='"$(call libdir,libfyaml)"' \
	-DWSLAY_LIBDIR='"$(or $(WSLAY_PREFIX),/usr)/lib"' $(WSLAY_PREFIX:%=-I%/include) $(LLHTTP_FLAGS) \
	$(shell for p in $(LINKED) $(LOADED); do $(PKG_CONFIG) --cflags $$p 2>/dev/null; done)
# libgit2 changed two functions after 1.9, while it still called itself 1.9.
DEFINES += $(shell echo 'int n = sizeof git_odb_backend_pack(0, 0, 0);' | $(CC) $(DEFINES) $(CPPFLAGS) \
	-include git2/odb_backend.h -fsyntax-only -xc - 2>/dev/null && echo -DGIT2_BACKENDS_TAKE_OPTIONS)
STRICT := $(DEFINES) -include lib/base/banned.h $(WARNINGS) $(WERROR) $(CPPFLAGS)

files = $(sort $(shell find $(1) -type f $(2) ! -name '.*' ! -name '*~' 2>/dev/null))
objects = $(patsubst %.c,$(BUILD)/$(1)/%.o,$(2))
SHARED_SOURCES := $(call files,lib,-name '*.c')
HOST_SOURCES := $(SHARED_SOURCES) $(call files,src,-name '*.c')
GATE_SOURCES := $(call files,gate,-name '*.c')
ENTRYPOINT_SOURCES := $(call files,entrypoint,-name '*.c' ! -path '*/shim/*')
SHIM_SOURCES := $(call files,entrypoint/shim,-name '*.c' ! -name rmdir.c ! -name not_root.c) \
	entrypoint/run/blocking.c entrypoint/process/tree.c entrypoint/tools/version_files.c
# The image's build context and the default settings travel inside the host tool.
EMBEDDED := Dockerfile Makefile mounts.env $(call files,image) \
	$(call files,entrypoint gate lib,-name '*.[ch]')

.PHONY: all entrypoint gate unit unit-objects bench soak test-engines test-compilers clean print-flags FORCE
.DELETE_ON_ERROR:
.SECONDARY:

all: $(BUILD)/sandbox
entrypoint: $(BUILD)/sandbox-entrypoint $(BUILD)/sandbox-block $(BUILD)/rmdir.so $(BUILD)/not_root.so
gate: $(BUILD)/sandbox-gate

$(BUILD)/sandbox: $(call objects,obj,$(HOST_SOURCES)) $(BUILD)/embedded.o
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@.new $^ $(LIBS) $(SYSTEM_LIBS) && mv -f $@.new $@

$(BUILD)/sandbox-entrypoint: $(call objects,obj,$(ENTRYPOINT_SOURCES)) $(BUILD)/shared.a
	$(CC) $(CFLAGS) $(LDFLAGS) $(STATIC) -o $@ $^ $(LIBS) -lnghttp2 -pthread

$(BUILD)/sandbox-block: $(call objects,obj,$(SHIM_SOURCES)) $(BUILD)/shared.a
	$(CC) $(CFLAGS) $(LDFLAGS) $(STATIC) -o $@ $^ $(LIBS)

# These name no C library, so that they load into programs of any glibc and of musl.
$(BUILD)/%.so: entrypoint/shim/%.c lib/protocol/paths.h Makefile
	@mkdir -p $(@D)
	$(CC) $(STRICT) $(HARDENING) $(CFLAGS) $(LDFLAGS) $(LINK_HARDENING) -U_FORTIFY_SOURCE \
		-fPIC -shared -nostdlib -o $@ $<

$(BUILD)/sandbox-gate: $(call objects,obj,$(GATE_SOURCES)) $(LLHTTP_OBJECTS) $(BUILD)/shared.a
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@.new $^ $(LIBS) $(GATE_LIBS) $(SYSTEM_LIBS) && mv -f $@.new $@

$(BUILD)/llhttp/%.o: /usr/share/llhttp/%.c
	@mkdir -p $(@D)
	$(CC) $(LLHTTP_FLAGS) -DLLHTTP_STRICT_MODE=1 $(HARDENING) $(CFLAGS) -c -o $@ $<

$(BUILD)/shared.a: $(call objects,obj,$(SHARED_SOURCES))
	rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/obj/%.o: %.c Makefile
	@mkdir -p $(@D)
	$(CC) $(STRICT) $(HARDENING) $(CFLAGS) -MMD -MP -c -o $@ $<

# The list is a prerequisite of its own, so that removing a file counts as a change.
$(BUILD)/embedded.list: FORCE
	@mkdir -p $(@D)
	@echo $(EMBEDDED) | cmp -s - $@ || echo $(EMBEDDED) >$@

$(BUILD)/embedded.c: bin/lib/embed.sh $(BUILD)/embedded.list $(EMBEDDED)
	@sh bin/lib/embed.sh $(EMBEDDED) >$@

$(BUILD)/embedded.o: $(BUILD)/embedded.c
	$(CC) $(DEFINES) $(HARDENING) $(CFLAGS) -c -o $@ $<

# Unit tests and the fuzzers' corpus replay link against everything, built with sanitizers.
TESTED_SOURCES := $(filter-out %/main.c,$(HOST_SOURCES) $(ENTRYPOINT_SOURCES) $(GATE_SOURCES))
TESTED_LIBS = $(LIBS) $(GATE_LIBS) $(shell $(PKG_CONFIG) --libs libnghttp2) $(SYSTEM_LIBS)
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(call files,tests/unit,-name 'test_*.c'))
FUZZERS := $(patsubst %.c,$(BUILD)/%,$(call files,tests/fuzz,-name 'fuzz_*.c'))
# HOST_ONLY=1 leaves out the programs that run in containers, for a system that cannot build them.
ifdef HOST_ONLY
TESTED_SOURCES := $(filter-out entrypoint/% gate/%,$(TESTED_SOURCES))
TESTED_LIBS = $(LIBS) $(shell $(PKG_CONFIG) --libs libnghttp2) $(SYSTEM_LIBS)
LINUX_ONLY := $(patsubst %.c,$(BUILD)/%,$(shell grep -rlE '"(entrypoint/|gate/|tests/unit/test_autosave)' tests/unit tests/fuzz))
UNIT_TESTS := $(filter-out $(LINUX_ONLY),$(UNIT_TESTS))
FUZZERS := $(filter-out $(LINUX_ONLY),$(FUZZERS))
endif

$(BUILD)/san/%.o: %.c Makefile
	@mkdir -p $(@D)
	$(CC) $(DEFINES) $(SANITIZERS) -MMD -MP -c -o $@ $<

$(BUILD)/tested.a: $(call objects,san,$(TESTED_SOURCES)) $(LLHTTP_OBJECTS)
	rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/tests/unit/%: $(BUILD)/san/tests/unit/%.o $(BUILD)/tested.a $(BUILD)/embedded.o
	@mkdir -p $(@D)
	$(CC) $(SANITIZERS) -o $@ $^ $(TESTED_LIBS) $$($(PKG_CONFIG) --libs cmocka)

FUZZ_DRIVER ?= $(BUILD)/san/tests/fuzz/replay.o
$(BUILD)/tests/fuzz/%: $(BUILD)/san/tests/fuzz/%.o $(FUZZ_DRIVER) $(BUILD)/tested.a $(BUILD)/embedded.o
	@mkdir -p $(@D)
	$(CC) $(SANITIZERS) $(FUZZ_LDFLAGS) -o $@ $^ $(TESTED_LIBS)

unit-objects: $(patsubst $(BUILD)/%,$(BUILD)/san/%.o,$(UNIT_TESTS) $(FUZZERS))

# EMULATOR runs programs that were built for another processor.
unit: $(UNIT_TESTS) $(FUZZERS)
	@set -e; for test in $(UNIT_TESTS); do $(EMULATOR) $$test; done
	@set -e; for fuzzer in $(FUZZERS); do $(EMULATOR) $$fuzzer tests/fuzz/corpus/$${fuzzer##*fuzz_}/*; done

bench soak: all
	tests/run.sh $@

test-engines test-compilers:
	tests/run.sh $(@:test-%=%)

print-flags:
	@printf '%s\n' $(DEFINES)

clean:
	rm -rf $(BUILD)

-include packaging/rules.mk tests/fuzz/rules.mk
-include $(call files,$(BUILD),-name '*.d')
