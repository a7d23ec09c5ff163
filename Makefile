PYTHON ?= python3
BIN = .venv/bin
LOWEST = .venv/lowest

.PHONY: demo docs pictures test test-lowest lint wheel benchmark

demo: .venv/installed
	@$(BIN)/troth demo

# The manual as a site, in site/. A broken link fails it, and so does a page that loads from another host.
docs: .venv/installed-docs
	$(BIN)/python -m mkdocs build --strict
	! grep -rEl '<(script|link|img)[^>]+(src|href)="(https?:)?//' site --include='*.html'

# The manual's pictures. Needs Chromium.
pictures: .venv/installed-dev
	$(BIN)/python -m docs.pictures

# With PYTHONDONTWRITEBYTECODE set, each subprocess of a test would compile troth and its dependencies again.
test: .venv/installed-dev
	env -u PYTHONDONTWRITEBYTECODE $(BIN)/pytest -q -n 2

# The tests, with each dependency at the lowest version that pyproject.toml declares. TESTS chooses some.
test-lowest:
	$(PYTHON) -m venv --clear $(LOWEST)
	sed -nE 's/^[^"]*"([a-z0-9-]+)(\[[a-z]+\])?>=([0-9a-z.]+)".*/\1==\3/p' pyproject.toml > $(LOWEST)/pins.txt
	$(LOWEST)/bin/python -m pip install --quiet --constraint $(LOWEST)/pins.txt --editable '.[dev]'
	$(LOWEST)/bin/python -m pytest -q $(TESTS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

wheel: .venv/installed-dev
	rm -rf dist
	$(BIN)/python -m build --wheel

benchmark: .venv/installed-benchmark
	$(BIN)/python -m benchmarks.peers
	$(BIN)/python -m benchmarks.leaderboard
	$(BIN)/python -m benchmarks.parts

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[$*]'
	@touch $@ .venv/installed
