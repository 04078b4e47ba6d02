# make          shoal, shoal-agent and libshoal, in build/
# make demo     installs what is missing, builds, and runs a team
# make test     the same for the tests; SANITIZE=address,undefined builds and tests a variant
# make test-interop | lint | fuzz | bench | crash-test | cluster-test | install | uninstall | deb | release-fixture | clean

PREFIX  ?= /usr/local
RELEASE := $(shell sed -n 's/.*SHOAL_RELEASE "\(.*\)"/\1/p' common/version.h)
comma   := ,
OUT     ?= build
BUILD   := $(OUT)$(if $(SANITIZE),/$(subst $(comma),-,$(SANITIZE)))
PYTHON  ?= /usr/bin/python3
MAKEFLAGS += --no-print-directory $(if $(filter 0,$(MAKELEVEL)),-j$(shell nproc))

CFLAGS   ?= -O3 -g
LANGUAGE := -std=gnu11 -D_GNU_SOURCE -I.
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla \
            -Wno-unused-parameter -Wno-missing-field-initializers -Wno-missing-braces $(if $(CI),-Werror)
COMPILE  := $(LANGUAGE) $(WARNINGS) -MMD -MP -fstack-protector-strong $(CPPFLAGS)
HOSTED   := $(CFLAGS) $(if $(SANITIZE),-O1 -fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer, \
                                       -D_FORTIFY_SOURCE=2 -flto=auto -fno-plt)
# For clearing and copying a struct, gcc's default on x86 is an instruction that takes long to start.
HOSTED   += $(shell $(CC) -mstringop-strategy=vector_loop -E - </dev/null >/dev/null 2>&1 && echo \
                    -mmemset-strategy=vector_loop:256:noalign,libcall:-1:noalign \
                    -mmemcpy-strategy=vector_loop:256:noalign,libcall:-1:noalign)
SMALL    := -Os -ffunction-sections -fdata-sections -fvisibility=hidden -fno-asynchronous-unwind-tables
LIBS     := -lwebsockets -luv -lnng -lhiredis -lyaml -lssl -lcrypto -lcurl -larchive -lseccomp -lgit2 -lsecp256k1 -lnettle -lpq -pthread

LIBC_COMMON := $(filter-out common/actor%.c common/archive%.c,$(wildcard common/*.c))
LIBRARY     := $(wildcard agent-client/lib/*.c)
COMMANDS    := $(wildcard agent-client/commands/*.c agent-client/mcp/*.c)
AGENT       := agent-client/main.c $(wildcard agent-client/sandbox/*.c agent-client/drive/*.c) $(COMMANDS) $(LIBRARY) $(LIBC_COMMON)
REMOTE      := $(wildcard agent-client/remote/*.c)
CORE        := $(filter-out broker/cli/main.c,$(wildcard common/*.c session/*.c session/*/*.c session/*/*/*.c \
                                                         providers/*.c providers/*/*.c \
                                                         workspace/*.c workspace/*/*.c broker/*.c broker/*/*.c)) \
               $(COMMANDS) $(LIBRARY)
FUZZING     := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all
FUZZERS     := $(patsubst tests/%.c,$(OUT)/%,$(wildcard tests/fuzz/*.c))
hosted       = $(patsubst %.c,$(BUILD)/hosted/%.o,$(1))

.PHONY: all demo test run-test test-interop run-test-interop crash-test run-crash-test cluster-test run-cluster-test \
        lint fuzz bench install uninstall deb release-fixture clean
.SECONDARY:
.DELETE_ON_ERROR:

all: $(BUILD)/bin/shoal $(BUILD)/bin/shoal-agent $(BUILD)/bin/shoal-agent-remote $(OUT)/lib/libshoal.a $(OUT)/lib/libshoal.so

$(BUILD)/hosted/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(COMPILE) $(HOSTED) -c $< -o $@
$(OUT)/musl/%.o: %.c
	@mkdir -p $(@D)
	musl-gcc $(COMPILE) $(SMALL) -flto -c $< -o $@
$(OUT)/library/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(COMPILE) $(SMALL) -fPIC -c $< -o $@
$(OUT)/fuzz/objects/%.o: %.c
	@mkdir -p $(@D)
	clang $(LANGUAGE) -MMD -MP $(FUZZING) -fsanitize=fuzzer-no-link -c $< -o $@

# What no message passes through waits on disks and sockets. Without LTO it is smaller, and is not compiled again at each link.
UNHURRIED := providers workspace session/harness broker/cli broker/agentbox agent-client/commands agent-client/mcp tests
$(foreach folder,$(UNHURRIED),$(BUILD)/hosted/$(folder)/%.o): private HOSTED += $(if $(findstring -O3,$(CFLAGS)),-O1) -fno-lto

$(call hosted,broker/agentbox/routes.c): docs/openapi.json

$(call hosted,session/harness/tools/capsule.c): session/harness/tools/capsule.js

# The web console's files are assembled into this object. Its folders are prerequisites so that a removal counts too.
CONSOLE := $(sort $(shell find broker/console -name '*.html' -o -name '*.css' -o -name '*.js' -o -name '*.svg'))
$(call hosted,broker/doors/console.c): $(CONSOLE) $(dir $(CONSOLE))
$(call hosted,broker/doors/console.c): private HOSTED += -fno-lto
$(call hosted,broker/doors/console.c): private COMPILE += -DCONSOLE_FILES='"$(CONSOLE:broker/console/%=%)"'

$(BUILD)/bin/shoal: $(call hosted,broker/cli/main.c $(CORE))
	@mkdir -p $(@D)
	$(CC) $(HOSTED) $(LDFLAGS) -Wl,-z,relro,-z,now $^ $(LIBS) -o $@

# It runs inside sandboxes, so it is static in every variant. The sanitizers get a twin of it for the tests to call.
$(BUILD)/bin/shoal-agent: $(AGENT:%.c=$(OUT)/musl/%.o)
	@mkdir -p $(@D)
	musl-gcc $(SMALL) -flto=auto -static -s -Wl,--gc-sections $^ -o $@
# The same with what a hosted sandbox needs. agent-client/remote/tls.h says why one file has glibc's headers.
$(BUILD)/bin/shoal-agent-remote: $(patsubst %.c,$(OUT)/musl/%.o,$(AGENT) $(REMOTE))
	@mkdir -p $(@D)
	musl-gcc $(SMALL) -flto=auto -static -s -Wl,--gc-sections $^ \
	    $(foreach part,tls x509 crypto,$(shell $(CC) -print-file-name=libmbed$(part).a)) -o $@
$(OUT)/musl/agent-client/remote/tls.o: agent-client/remote/tls.c
	@mkdir -p $(@D)
	$(CC) $(COMPILE) $(SMALL) -c $< -o $@
$(BUILD)/tests/shoal-agent: $(call hosted,$(AGENT))
	@mkdir -p $(@D)
	$(CC) $(HOSTED) $^ -pthread -o $@

# One object in which only shoal_* is global, so that a host program may have its own buffer_append.
$(OUT)/library/shoal.o: $(patsubst %.c,$(OUT)/library/%.o,$(LIBRARY) $(LIBC_COMMON))
	$(LD) -r --gc-sections --gc-keep-exported $^ -o $@
	objcopy --localize-hidden $@
$(OUT)/lib/libshoal.a: $(OUT)/library/shoal.o
	@mkdir -p $(@D)
	$(AR) rcs $@ $<
$(OUT)/lib/libshoal.so: $(OUT)/library/shoal.o
	@mkdir -p $(@D)
	$(CC) -shared -s -Wl,--gc-sections,-soname,libshoal.so.0 $< -o $@.0
	ln -sf libshoal.so.0 $@

$(BUILD)/tests/unit: $(call hosted,$(wildcard tests/unit/*.c) $(CORE))
	@mkdir -p $(@D)
	$(CC) $(HOSTED) $^ $(LIBS) -lcriterion -o $@
$(BUILD)/hosted/tests/library/host.o: COMPILE += -Iagent-client -Dbuffer_fini=host_buffer_fini
$(BUILD)/tests/host: $(call hosted,tests/library/host.c $(LIBRARY) $(LIBC_COMMON))
	@mkdir -p $(@D)
	$(CC) $(HOSTED) $^ -o $@
$(BUILD)/bench/load: $(call hosted,$(wildcard bench/*.c) $(LIBRARY) $(LIBC_COMMON))
	@mkdir -p $(@D)
	$(CC) $(HOSTED) $^ -pthread -o $@
$(OUT)/fuzz/core.a: $(CORE:%.c=$(OUT)/fuzz/objects/%.o)
	rm -f $@ && $(AR) qcs $@ $^
$(FUZZERS): $(OUT)/fuzz/%: $(OUT)/fuzz/objects/tests/fuzz/%.o $(OUT)/fuzz/core.a
	clang $(FUZZING) -fsanitize=fuzzer $^ $(LIBS) -o $@
$(OUT)/demo/functions: docs/examples/survey/functions.c $(OUT)/lib/libshoal.a
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(WARNINGS) -Iagent-client $^ -o $@

# Each of these installs first, and only then lets make look at what there is to build.
demo:
	@scripts/install-packages build run demo
	@$(MAKE) -s all
	@rm -rf $(OUT)/demo/edit && mkdir -p $(OUT)/demo
	@PATH="$(abspath $(BUILD))/bin:$$PATH" docs/examples/edit/run.sh $(OUT)/demo/edit

test test-interop crash-test cluster-test:
	@scripts/install-packages build run test $(if $(filter test-interop,$@),interop)
	@$(MAKE) -s run-$@
NODE_MODULES := tests/interop/node_modules/.package-lock.json
$(NODE_MODULES): tests/interop/package-lock.json
	@command -v npm >/dev/null || scripts/install-packages npm
	cd tests/interop && npm ci --no-audit --no-fund --loglevel=error
TESTED := SHOAL_BUILD=$(abspath $(BUILD)) SHOAL_OUT=$(abspath $(OUT)) PYTHONDONTWRITEBYTECODE=1
run-test: all $(BUILD)/tests/unit $(BUILD)/tests/shoal-agent $(BUILD)/tests/host $(OUT)/demo/functions
	$(BUILD)/tests/unit
	$(TESTED) $(PYTHON) tests/wire/run.py $(ONLY)
run-test-interop: all $(BUILD)/tests/shoal-agent $(NODE_MODULES)
	$(TESTED) $(PYTHON) tests/wire/run.py --in tests/interop $(ONLY)
run-crash-test: all $(BUILD)/tests/host
	$(TESTED) $(PYTHON) tests/wire/crash.py $(KILLS)
run-cluster-test: all $(BUILD)/tests/host
	$(TESTED) $(PYTHON) tests/wire/cluster_havoc.py $(ROUNDS)

FUZZ_SECONDS ?= 60
fuzz:
	@scripts/install-packages build fuzz
	@$(MAKE) -s $(patsubst tests/fuzz/%.c,run-fuzz-%,$(wildcard tests/fuzz/*.c))
run-fuzz-%: $(OUT)/fuzz/%
	@mkdir -p $<.corpus
	$< -max_total_time=$(FUZZ_SECONDS) -artifact_prefix=$<. $<.corpus $(wildcard tests/fuzz/seeds/$*) >$<.log 2>&1 \
	    || { tail -n 40 $<.log; exit 1; }
	@echo "$*: $$(tail -n 1 $<.log)"

bench:
	@scripts/install-packages build run bench
	@$(MAKE) -s all $(BUILD)/bench/load
	PYTHONDONTWRITEBYTECODE=1 $(PYTHON) bench/run.py --build $(BUILD) $(BENCH)

lint:
	@scripts/install-packages build test lint
	@$(MAKE) -s $(NODE_MODULES)
	@scripts/lint

install: all
	DESTDIR=$(DESTDIR) PREFIX=$(PREFIX) packaging/install put $(BUILD) $(OUT)
uninstall:
	DESTDIR=$(DESTDIR) PREFIX=$(PREFIX) packaging/install remove $(BUILD) $(OUT)
deb:
	@scripts/install-packages build package
	@$(MAKE) -s all
	packaging/build-deb $(BUILD) $(OUT)

# Run once for each release, and commit what it writes to tests/releases.
release-fixture: all
	$(TESTED) $(PYTHON) tests/wire/release_fixture.py

clean:
	rm -rf $(OUT)

-include $(shell find $(OUT) -name '*.d' 2>/dev/null)
