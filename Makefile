PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready
# More processes than cores, since a test often waits for a timeout. One that is done takes another's tests.
SPREAD := -n 4 --dist worksteal
QUICK := tests/test_layers.py tests/loop/test_turns.py tests/loop/test_tools.py tests/models/test_chat_completions.py \
	tests/config/test_composition.py tests/plugins/files
# The tests start hundreds of processes, which would each compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run quick test suite test-slow test-live browser docs lint format

$(READY): pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile -c constraints.txt -e '.[dev]'
	mkdir -p .venv/source && ln -sfn ../.. .venv/source/perdure
	touch $@

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright

docs: $(READY)
	$(BIN)/python scripts/reference.py
	$(BIN)/python scripts/schemas.py

format: $(READY)
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format --quiet .

browser: $(READY)
	PYTHONPATH=tests $(BIN)/python scripts/browser.py

quick: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pytest -q -n 2 --dist worksteal $(QUICK) $(ALSO)

test: $(READY)
	$(MAKE) --no-print-directory --keep-going -j2 lint suite

# Each test process would otherwise compile the same libraries at the same time.
.venv/compiled: $(READY)
	-$(BIN)/pytest --collect-only >/dev/null
	touch $@

suite: browser .venv/compiled
	$(BIN)/pytest $(SPREAD)

# Make would expand TASK in order to export it, and a shell would read it in a recipe. This way neither does.
unexport TASK DIR
run: export TASK_TEXT := $(value TASK)
run: export TASK_DIR := $(value DIR)
run: $(READY)
	@$(BIN)/python scripts/run.py

test-slow: $(READY)
	$(BIN)/pytest -m slow -n 2

test-live: $(READY)
	$(BIN)/pytest -m live -n 2 --dist loadfile $(or $(ONLY),tests/live)

.PHONY: eval
eval: $(READY)
	PYTHONPATH=tests:benchmarks $(BIN)/python benchmarks/evaluation/run.py $(ARGS)

.PHONY: real-work
real-work: $(READY)
	$(BIN)/python benchmarks/real_work/run.py $(ONLY)

.PHONY: chaos chaos-fleet chaos-ship
chaos: $(READY)
	$(BIN)/pytest -s -m soak tests/durability/test_chaos.py -k laptop

chaos-fleet: $(READY)
	$(BIN)/pytest -s -m soak tests/durability/test_chaos.py -k fleet

chaos-ship: $(READY)
	$(BIN)/pytest -s -m soak tests/plugins/ship/test_ship_chaos.py tests/plugins/ship/test_queue.py

.PHONY: soak-polls
soak-polls: $(READY)
	$(BIN)/pytest -s -m soak tests/plugins/ship/test_job.py

.PHONY: bench bench-peers bench-endurance record-histories record-sample record-release
bench: $(READY)
	PYTHONPATH=tests $(BIN)/python benchmarks/everyday.py $(ONLY)

bench-peers: $(READY)
	PYTHONPATH=tests $(BIN)/python benchmarks/speed.py $(ONLY)

bench-endurance: $(READY)
	PYTHONPATH=tests $(BIN)/python benchmarks/endurance.py $(ONLY)

record-histories: $(READY)
	PYTHONPATH=tests $(BIN)/python scripts/record_histories.py $(SPREAD) $(ONLY)

record-sample: $(READY)
	PYTHONPATH=tests $(BIN)/python scripts/record_sample.py

record-release: $(READY)
	$(BIN)/python scripts/record_release.py

.PHONY: bench-gate
bench-gate: $(READY)
	PYTHONPATH=tests $(BIN)/python benchmarks/gate.py

.PHONY: bench-checkpoints
bench-checkpoints: $(READY)
	$(BIN)/python benchmarks/checkpoints.py $(ARGS)

.PHONY: soak-undo
soak-undo: $(READY)
	SEEDS=$(or $(SEEDS),60) $(BIN)/pytest $(SPREAD) tests/plugins/checkpoints/test_rivals.py

.PHONY: soak-fanout
soak-fanout: $(READY)
	PYTHONPATH=tests $(BIN)/python benchmarks/fanout.py

.PHONY: bench-code
bench-code: $(READY)
	PYTHONPATH=tests $(BIN)/python benchmarks/code_mode.py

.PHONY: frontend check-frontend bench-web screenshots
NODE_READY := frontend/node_modules/.ready
$(NODE_READY): frontend/package.json
	cd frontend && npm install --ignore-scripts --silent
	touch $@

frontend: $(READY) $(NODE_READY)
	$(BIN)/python scripts/typescript.py
	cd frontend && npm run --silent format && npm run --silent build

check-frontend: $(NODE_READY)
	cd frontend && npm run --silent check

bench-web: browser
	PYTHONPATH=tests $(BIN)/python benchmarks/tokens.py

screenshots: browser
	PYTHONPATH=tests $(BIN)/python scripts/screenshots.py $(INTO)

.PHONY: test-language-servers
SERVERS := .venv/language-servers
$(SERVERS)/ready: Makefile | $(READY)
	npm install --ignore-scripts --silent --prefix $(SERVERS)/native typescript@7.1.2
	npm install --ignore-scripts --silent --prefix $(SERVERS)/tsserver typescript@5.9.3 typescript-language-server@5.1.3
	touch $@

test-language-servers: $(READY) $(SERVERS)/ready
	$(BIN)/pytest -m '' tests/plugins/language_servers/test_real_servers.py $(ARGS)

.PHONY: test-editors
.venv/editors/ready: Makefile | $(READY)
	npm install --ignore-scripts --silent --prefix .venv/editors acpx@0.19.1
	touch $@

test-editors: $(READY) .venv/editors/ready
	$(BIN)/pytest -m '' tests/editors $(ARGS)

.PHONY: soak-calls
soak-calls: $(READY)
	$(BIN)/pytest -s -m soak tests/durability/test_continuation.py
