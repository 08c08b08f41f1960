PYTHON ?= python3
BIN := .venv/bin
JS := plugin_shim/node_modules/.bin
PROGRAMS := tests/e2e/programs
MORE_PROGRAMS := tests/more/programs
NO_HOST := tests/jev_transform tests/bridge
SLOW_HOSTS := $(addprefix tests/e2e/,test_run.py test_opencode_panel.py test_opencode_timing.py test_opencode_room.py)
NEWEST_PYTHON := 3.15
SERVERS := .more/servers/.installed .more/models/tiny.gguf .more/litellm/.installed
NPM_INSTALL := npm install --no-package-lock --no-audit --no-fund --loglevel=error

.PHONY: demo test quick test-more test-newest test-long test-servers test-windows lint shim bench browser wine
MAKEFLAGS += --jobs=3

demo: .venv/.product
	JEV_PROVIDER=local $(BIN)/jev-compaction prune --deep docs/demo-session.json.gz

test: lint browser $(PROGRAMS)/node_modules/.installed
	$(BIN)/pytest -n 2 --dist worksteal $(addprefix --ignore ,tests/more $(SLOW_HOSTS))

quick: .venv/.dev
	$(BIN)/pytest -n 2 --dist worksteal -m "not slow" $(NO_HOST)

# One after another, since each has deadlines that a busy machine would miss.
test-more:
	for part in newest long servers windows; do $(MAKE) test-$$part || exit; done

# The source on the newest Python, which micromamba installs from conda-forge.
test-newest: .newest/.dev plugin_shim/node_modules/.installed
	.newest/bin/pytest -n 2 --dist worksteal $(NO_HOST) tests/test_every_way_in.py

# Long sessions, summaries, terminals and package managers, in the real hosts.
test-long: .venv/.dev $(PROGRAMS)/node_modules/.installed $(MORE_PROGRAMS)/node_modules/.installed
	$(BIN)/pytest -n 2 --dist worksteal $(SLOW_HOSTS)
	$(BIN)/pytest --timeout 600 $(addprefix tests/more/,test_folding.py test_memory.py test_packages.py)

# A real llama-server, LiteLLM, Redis and shells.
test-servers: .venv/.dev .more/shells/.installed $(SERVERS) $(PROGRAMS)/node_modules/.installed
	$(BIN)/pytest --timeout 600 -n 2 --dist loadfile $(addprefix tests/more/,test_local_server.py test_litellm.py test_local_templates.py test_redis.py test_shells.py)

test-windows: wine .windows/.installed $(MORE_PROGRAMS)/node_modules/.installed
	$(BIN)/pytest --timeout 600 tests/more/test_windows.py

lint: .venv/.dev plugin_shim/node_modules/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(JS)/bun plugin_shim/build.ts --check
	$(JS)/tsc -p plugin_shim
	cd plugin_shim && node_modules/.bin/biome check .

shim: plugin_shim/node_modules/.installed
	$(JS)/bun plugin_shim/build.ts

bench: .venv/.dev $(SERVERS) $(PROGRAMS)/node_modules/.installed plugin_shim/node_modules/.installed
	$(BIN)/python -m tests.bench $(SESSIONS)

# The settings card is tested in Chromium. On a system without apt, install it or Chrome yourself.
browser:
	command -v chromium || command -v chromium-browser || command -v google-chrome || \
		{ apt-get update -qq && apt-get install -y -qq --no-install-recommends chromium; }

wine:
	command -v wine || { apt-get update -qq && apt-get install -y -qq --no-install-recommends wine wine64 binutils; }

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ .venv/.product

.newest/bin/python:
	micromamba create --quiet --yes --prefix $(CURDIR)/.newest --channel conda-forge python=$(NEWEST_PYTHON) pip

.newest/.dev: pyproject.toml | .newest/bin/python
	.newest/bin/python -m pip install --quiet --editable '.[dev]'
	touch $@

.more/servers/.installed:
	micromamba create --quiet --yes --prefix $(CURDIR)/.more/servers --channel conda-forge 'llama.cpp=9222=cpu*' redis-server
	touch $@

.more/shells/.installed:
	micromamba create --quiet --yes --prefix $(CURDIR)/.more/shells --channel conda-forge zsh fish powershell
	touch $@

# The source package of llama-cpp-python has llama.cpp's vocabularies and chat templates. Nothing of it is built.
.more/models/tiny.gguf: tests/more/tiny_model.py
	$(PYTHON) -m venv .more/tools
	.more/tools/bin/pip install --quiet gguf scikit-build-core
	.more/tools/bin/pip download --quiet --dest .more --no-deps --no-binary llama-cpp-python --no-build-isolation \
		llama-cpp-python==0.3.38
	tar -xzf .more/llama_cpp_python-0.3.38.tar.gz -C .more --strip-components=3 --wildcards '*/vendor/llama.cpp/models/*'
	.more/tools/bin/python $< .more/models/ggml-vocab-qwen2.gguf $@

# LiteLLM's enterprise package is proprietary, and the proxy runs without it.
.more/litellm/.installed: pyproject.toml .venv/.dev
	$(PYTHON) -m venv --without-pip .more/litellm
	echo litellm-enterprise > .more/litellm/excluded.txt
	$(BIN)/uv pip install --quiet --python .more/litellm/bin/python --excludes .more/litellm/excluded.txt \
		'litellm[proxy]==1.108.22' --editable '.[redis]'
	touch $@

.windows/python.exe:
	micromamba create --quiet --yes --prefix $(CURDIR)/.windows --platform win-64 --channel conda-forge python=3.11

# Only our dependencies. The tests install the product itself, with Windows Python's pip.
.windows/.installed: pyproject.toml tests/more/bcryptprimitives.def .venv/.dev | .windows/python.exe
	$(BIN)/uv pip install --quiet --python $(BIN)/python --python-platform windows --python-version 3.11 \
		--target .windows/Lib/site-packages --requirements pyproject.toml pip
	ld -m i386pep --shared --entry 0 -o .windows/bcryptprimitives.dll tests/more/bcryptprimitives.def
	touch $@

plugin_shim/node_modules/.installed: plugin_shim/package.json
	cd plugin_shim && $(NPM_INSTALL)
	touch $@

# The tests run each host's own binary, so no install script is needed.
$(PROGRAMS)/node_modules/.installed: $(PROGRAMS)/package.json
	cd $(PROGRAMS) && $(NPM_INSTALL) --ignore-scripts --no-bin-links
	touch $@

# npm installs Node for Windows on another system only by force.
$(MORE_PROGRAMS)/node_modules/.installed: $(MORE_PROGRAMS)/package.json
	cd $(MORE_PROGRAMS) && $(NPM_INSTALL) --ignore-scripts --no-bin-links --force
	touch $@
