# Every target sets up what it needs: uv in .tools/ if it is not on PATH, then the locked packages in .venv/.
# Pass options with ARGS, as in: make test ARGS="-k mermaid"

PYTHON ?= python3
UV ?= $(if $(shell command -v uv),uv,.tools/bin/uv)
TOOLS := $(filter .tools/%,$(UV))
RUN := $(UV) run --frozen
# Where Python may not write bytecode itself, each new process would compile CrewAI and crewviz again.
PYTEST := $(RUN) --compile-bytecode python -m compileall -q crewviz \
	&& $(RUN) pytest --numprocesses auto --maxprocesses 4 --dist loadfile
SCRIPT_TOOLS := node_modules/.package-lock.json

.DEFAULT_GOAL := help
.PHONY: help lab test test-slow test-all test-versions lint format screenshots bench stress real-model notebooks site

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "make %-14s %s\n", $$1, $$2}' Makefile

lab: $(TOOLS) ## Open the tour in JupyterLab
	$(RUN) --no-dev --extra lab crewviz lab $(ARGS)

test: $(TOOLS) ## Run the tests, apart from the slow ones (four to eight minutes on two cores)
	$(PYTEST) -m "not slow" $(ARGS)

test-slow: $(TOOLS) ## Run what make test leaves out: most lessons, browser tests, installs and recorded apps
	$(PYTEST) -m slow $(ARGS)

test-all: $(TOOLS) ## Run the tests of make test and make test-slow together
	$(PYTEST) $(ARGS)

test-versions: $(TOOLS) ## Run the contract tests on other versions of CrewAI and Python, and the providers' tests
	$(RUN) python scripts/crewai_versions.py $(ARGS)

lint: $(TOOLS) $(SCRIPT_TOOLS) ## Check the lock file, style, types and that imports run one way (needs npm)
	$(UV) lock --check
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) lint-imports --no-cache
	$(RUN) python scripts/import_circles.py crewviz
	node_modules/.bin/biome check --error-on-warnings
	node_modules/.bin/tsc

format: $(TOOLS) $(SCRIPT_TOOLS) ## Sort imports and format code, tests and notebooks
	$(RUN) ruff check --select I --fix .
	$(RUN) ruff format .
	node_modules/.bin/biome format --write

notebooks: $(TOOLS) ## Run the lessons and save their outputs (needs Chromium)
	$(RUN) python scripts/run_notebooks.py $(ARGS)

site: $(TOOLS) ## Write the lessons as a website, in site/
	$(RUN) --no-dev --extra lab crewviz site $(ARGS)

screenshots: $(TOOLS) ## Retake the pictures in docs/img (needs Chromium)
	$(RUN) python -m scripts.screenshots

bench: $(TOOLS) ## Measure speed and size against the targets (needs Chromium)
	$(RUN) --group bench python -m bench

stress: $(TOOLS) ## Hold 1,000 crews against each provider's client, 1,000 forecasts against their code, 200 trials and 200 imports
	$(RUN) python scripts/crewai_versions.py --stress $(or $(ARGS),1000)
	$(RUN) python -m tests.importing.differential $(or $(ARGS),200)

# Built for the machine's own processor, llama.cpp crashes on some that have AMX.
real-model: $(TOOLS) ## Record and trial a crew on a real model (builds llama.cpp, and downloads 3.4 GB)
	$(UV) venv --quiet --allow-existing .tools/serve
	CMAKE_ARGS="-DLLAVA_BUILD=OFF -DGGML_NATIVE=OFF" $(UV) pip install --quiet --python .tools/serve "llama-cpp-python[server]" gguf huggingface_hub
	.tools/serve/bin/python scripts/smollm_gguf.py .tools/smollm2.gguf
	$(RUN) python scripts/real_model.py .tools/serve/bin/python .tools/smollm2.gguf $(ARGS)

$(SCRIPT_TOOLS): package.json package-lock.json
	npm ci --ignore-scripts

# Some Pythons have venv but no pip, and others the reverse.
.tools/bin/uv:
	($(PYTHON) -m venv .tools && .tools/bin/python -m pip install --quiet uv) \
		|| (rm -rf .tools && $(PYTHON) -m pip install --quiet --target .tools uv) \
		|| (echo "Could not install uv. Install it from https://docs.astral.sh/uv/ and run make again." >&2; exit 1)
