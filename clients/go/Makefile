.PHONY: build lint staticcheck test

# Use the Go that is installed, and never download another.
export GOTOOLCHAIN := local
STATICCHECK_VERSION := v0.8.2
STATICCHECK := bin/$(STATICCHECK_VERSION)/staticcheck

build:
	go build -o bin/ ./example ./internal/driver

# Each of these systems has a file lock of its own, or none.
lint: $(STATICCHECK)
	@unformatted=$$(gofmt -l .) && test -z "$$unformatted" || { echo "run gofmt -w on: $$unformatted"; exit 1; }
	go mod tidy -diff
	for system in linux darwin windows; do \
		GOOS=$$system go vet ./... && GOOS=$$system $(STATICCHECK) -checks all ./... || exit 1; \
	done
	GOOS=wasip1 GOARCH=wasm go vet ./internal/folder

test:
	go test -race ./...

staticcheck: $(STATICCHECK)

# Installed by version, so that it stays out of go.mod.
$(STATICCHECK):
	GOBIN="$(CURDIR)/$(@D)" go install honnef.co/go/tools/cmd/staticcheck@$(STATICCHECK_VERSION)
