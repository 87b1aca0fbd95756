CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)
UNIT = $(filter-out %/integration,$(shell go list -e ./...))
UNRACED = ^Test(Crash|ManualCommands)$$

# The tests are compiled as you and run as root. What they build goes to a cache of root's own.
ifneq ($(shell id -u),0)
AS_ROOT := -exec "sudo -E env 'PATH=$(PATH):/usr/sbin:/sbin' 'XDG_CACHE_HOME=$(CACHE)' \
	'GOMODCACHE=$(shell go env GOMODCACHE)' GOCACHE=/root/.cache/go-build"
endif

ROWS ?= .
ROUNDS ?= 5
MIB ?= 1024
FILES ?= 1000000
SMALL ?= 20000
SOAK_SECONDS ?= 1200

.PHONY: build package lint unit test bench soak

build:
	CGO_ENABLED=0 go build -o bin/ ./cmd/...

# Static programs, .deb and .rpm for amd64 and arm64, in dist/. See docs/install.md.
package:
	@scripts/install-test-deps package
	@scripts/package

# Without cgo, it shares what is compiled with the static programs.
lint: export CGO_ENABLED = 0
lint:
	@scripts/install-test-deps lint
	go vet -tags guest ./...
	scripts/compat
	"$(CACHE)/terrace/tools/bin/golangci-lint" run --allow-parallel-runners ./...

# All but the guest tests. Needs no root.
unit:
	go test -race $(UNIT)

test:
	@echo "make test installs, where missing: Debian's QEMU, NFS servers, Samba, PostgreSQL, clients and kernel build tools (with sudo),"
	@echo "and under $(CACHE), MinIO, rclone, golangci-lint and three guest kernels."
	@echo "The first run spends about 15 minutes on that, mostly building one kernel. See docs/testing.md."
	@scripts/install-test-deps
	go mod download
	@# The detector would add minutes to the thousand crashes, which the soak runs under it, and has nothing new to see in packaging or the manual.
	(export CGO_ENABLED=0 TERRACE_TEST_ALL=1; go test $(AS_ROOT) -count=1 -timeout 20m ./packaging && \
		go test $(AS_ROOT) -count=1 -timeout 20m -run '$(UNRACED)' ./integration/sim ./cmd/...) & \
		TERRACE_TEST_ALL=1 go test $(AS_ROOT) -race -count=1 -timeout 20m -skip '$(UNRACED)' $(filter-out %/packaging,$(UNIT)); raced=$$?; \
		wait $$! && exit $$raced
	@# The linters get the time in which the guests wait.
	nice -n 19 $(MAKE) --no-print-directory lint & \
		TERRACE_TEST_ALL=1 go test $(AS_ROOT) -race -count=1 -timeout 45m -parallel 3 -v ./integration; guests=$$?; \
		wait $$! && exit $$guests

# Times Terrace beside its peers. ROWS is a regular expression. See docs/performance.md.
bench:
	@scripts/install-test-deps bench
	PATH="$$PATH:$(CACHE)/terrace/rclone/bin" go test ./integration/bench -run '^$$' -bench '$(ROWS)' \
		-benchtime 1x -timeout 0 -rounds '$(ROUNDS)' -mib '$(MIB)' -files '$(FILES)' -small '$(SMALL)'

# First the tests that have a long form, then a search for leaks, and then one for rare failures.
soak:
	@scripts/install-test-deps
	@scripts/install-test-deps long
	TERRACE_LONG=1 go test $(AS_ROOT) -count=1 -timeout 60m -run 'OnPostgres|^Test(Adopt|Readme|Semantics|Services)$$' ./integration ./integration/sim
	TERRACE_LONG=1 go test $(AS_ROOT) -count=1 ./internal/kv ./internal/postgres
	TERRACE_LONG=1 go test $(AS_ROOT) -count=1 -timeout 60m ./packaging
	go test $(AS_ROOT) -count=1 -timeout 0 -v ./integration/soak -soak '$(SOAK_SECONDS)s'
	@scripts/soak '$(SOAK_SECONDS)'
