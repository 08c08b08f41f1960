PYTHON ?= python3
BIN := .venv/bin
JS := plugin_shim/node_modules/.bin
PROGRAMS := tests/e2e/programs
NPM_INSTALL := npm install --no-package-lock --no-audit --no-fund --loglevel=error

.PHONY: demo test lint bench browser
MAKEFLAGS += --jobs=3

demo: .venv/.product
	JEV_PROVIDER=local $(BIN)/jev-compaction prune docs/demo-session.json.gz

test: lint browser $(PROGRAMS)/node_modules/.installed
	$(BIN)/pytest -n 2 --dist worksteal

lint: .venv/.dev plugin_shim/node_modules/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(JS)/tsc -p plugin_shim
	cd plugin_shim && node_modules/.bin/biome check .

bench: .venv/.dev plugin_shim/node_modules/.installed
	$(BIN)/python -m tests.bench $(SESSIONS)

# The settings card is tested in Chromium. On a system without apt, install it or Chrome yourself.
browser:
	command -v chromium || command -v chromium-browser || command -v google-chrome || \
		{ apt-get update -qq && apt-get install -y -qq --no-install-recommends chromium; }

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ .venv/.product

plugin_shim/node_modules/.installed: plugin_shim/package.json
	cd plugin_shim && $(NPM_INSTALL)
	touch $@

# The tests run each host's own binary, so no install script is needed.
$(PROGRAMS)/node_modules/.installed: $(PROGRAMS)/package.json
	cd $(PROGRAMS) && $(NPM_INSTALL) --ignore-scripts --no-bin-links
	touch $@
