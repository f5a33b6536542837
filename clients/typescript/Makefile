BIN := node_modules/.bin
DASHBOARD := hushtally/dashboard/scripts

.PHONY: build lint test

build: build/.built

node_modules/.installed: package-lock.json
	npm ci --ignore-scripts --no-audit --no-fund --loglevel=error
	touch $@

build/.built: node_modules/.installed package.json $(wildcard tsconfig*.json tools/* src/*.ts src/*/*.ts)
	rm -rf build dist
	npm run --silent build
	touch $@

lint: build
	$(BIN)/tsc
	cd ../.. && clients/typescript/$(BIN)/eslint --config clients/typescript/eslint.config.js \
		clients/typescript $(DASHBOARD)
	$(BIN)/prettier --config package.json --check . ../../$(DASHBOARD)
	node tools/size.mjs

test: build
	node --test test/*.test.mjs
