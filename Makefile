# Each target installs what it needs. A fresh machine has only Go, Node with npm, and make.

GOLANGCI_VERSION := v2.15.0
GOLANGCI := $(CURDIR)/.tools/golangci-lint-$(GOLANGCI_VERSION)
WASM := GOOS=wasip1 GOARCH=wasm
# npm installs Node 24 here, since wrangler and node:sqlite need a newer Node than many machines have.
export PATH := $(CURDIR)/node_modules/.bin:$(PATH)
export WRANGLER_SEND_METRICS := false
export CLOUDFLARE_CF_FETCH_ENABLED := false

NPM := node_modules/.package-lock.json

.PHONY: race race-rest bench bench-scale build dist demo test test-live storm soak lint lint-go lint-js bundles fresh chromium clean

## build: the command, the stock agent's module, the Worker and the static site, in dist/
build: $(NPM)
	CGO_ENABLED=0 go build -trimpath -ldflags='-X "github.com/perdure/perdure/internal/project.checkout=$(CURDIR)"' -o dist/perdure ./cmd/perdure
	dist/perdure build wasm/agent --out dist --name perdure

## dist: the archives for each platform, the npm package and their checksums, in dist/release/
dist: $(NPM)
	go run ./internal/release -out dist/release $(PLATFORMS)

## demo: kill a Worker in the middle of a job and watch its alarm finish it
demo: build
	go run ./internal/demo

## test: every test but the live one, on real workerd, Node and Chromium
test: $(NPM) chromium
	go test -timeout 18m -parallel 4 ./...
	cd wasm/wasmtime && go test ./...

# These spend their time in other processes or in compiling modules, which the race detector makes slow.
SLOW_RACE := /(browser|cmd/perdure|examples|api/internal/clients|wasm/wazero|internal/(demo|e2e|hosttest|lint|project|release|sim/replay|wasmbuild))$$

## race: the race detector on all packages but the slow ones
race: $(NPM)
	go test -race $$(go list ./... | grep -Ev '$(SLOW_RACE)')

## race-rest: the race detector on those
race-rest: $(NPM) chromium
	go test -race -timeout 30m -parallel 4 $$(go list ./... | grep -E '$(SLOW_RACE)')
	cd wasm/wasmtime && go test -race ./...

## storm: 1,000 SIGKILLs across the command line, the runner and every host; SEED=N gives other delays
storm: $(NPM) chromium
	go test -count=1 -v -timeout 60m ./internal/e2e -run KillStorm -storm -seed $(or $(SEED),1)

## test-live: a streamed answer and a tool call against a real inference server
test-live:
	go test -tags live -count=1 -v ./internal/livetest

## soak: 100,000 simulated histories from a new seed; a failure prints its seed and is shrunk
soak:
	go test -count=1 -timeout 0 -v -run TestEveryHistory ./internal/sim -rapid.checks=100000 -rapid.seed=0

## bench: Perdure and pi-durable in turn, with the ratios; CASES is a pattern such as "native|rows"
bench: chromium
	sh bench/setup.sh .tools/bench
	cd .tools/bench && node_modules/.bin/node perdure/compare.js '$(CASES)'

## bench-scale: each feature at ten times a usual size; a growth of 10 is linear. It needs ripgrep.
bench-scale: $(NPM) chromium
	@mkdir -p .tools; once='go test -p 1 -run ^$$ -timeout 20m -benchtime'; { \
		$$once 1x -bench 'Go$$|Tools|Interfaces|HTTP|Command|D1|Gigabyte|List10000|UI$$' ./internal/scale ./internal/archive ./api ./browser && \
		$$once 1x -bench Search/^100000- ./tools/recall && \
		$$once 3x -bench Grep ./runner && \
		$$once 50x -bench 'True|500Watchers' ./runner ./api; \
	} > .tools/scale.txt || { cat .tools/scale.txt; exit 1; }
	@awk '$$4 == "ns/op" { sub(/^Benchmark/, "", $$1); sub(/-[0-9]+$$/, "", $$1); printf "%-44s %9.1f ms", $$1, $$3 / 1e6; \
		for (i = 5; i < NF; i += 2) printf "  %s %g", $$(i + 1), $$i; print "" }' .tools/scale.txt

## lint: formatting, static checks and types, and that the committed bundles match their sources
lint: lint-go lint-js fresh

lint-go: $(GOLANGCI)
	@unformatted=$$(git ls-files -co --exclude-standard '*.go' | xargs gofmt -l) && \
		{ test -z "$$unformatted" || { echo "run gofmt -w on:" $$unformatted; exit 1; }; }
	go vet -tags live ./...
	$(WASM) go vet ./...
	$(GOLANGCI) run ./...
	cd wasm/wasmtime && go vet ./... && $(GOLANGCI) run ./...

lint-js: $(NPM)
	npm run --silent lint
	npm run --silent typecheck

## bundles: rebuild the JavaScript that is committed so that `go install` needs no npm
bundles: $(NPM)
	npm run --silent build

fresh: $(NPM)
	@digest() { git ls-files -co --exclude-standard '*.js' '*.mjs' '*.css' '*.html' '*.d.ts' | sort | xargs cksum; } && \
		before=$$(digest) && npm run --silent build && \
		{ test "$$before" = "$$(digest)" || { echo "the committed bundles were stale; they are rebuilt now, so commit them"; exit 1; }; }

$(NPM): package-lock.json
	npm ci --no-audit --no-fund
	@touch $@

$(GOLANGCI):
	GOBIN=$(CURDIR)/.tools go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)
	mv .tools/golangci-lint $@

chromium:
	@command -v chromium >/dev/null || { \
		command -v apt-get >/dev/null || { echo "the browser tests need chromium on the PATH"; exit 1; }; \
		sudo=$$(test "$$(id -u)" = 0 || echo sudo); \
		$$sudo apt-get update -q && $$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends chromium; }

clean:
	rm -rf dist
