PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
TORCH := torch==2.13.0
OLDEST := $(VENV)/oldest

.PHONY: demo test test-oldest lint

demo: $(VENV)/.installed
	$(BIN)/python examples/demo.py demo

test: $(VENV)/.installed-test
	$(BIN)/pytest --numprocesses auto --maxprocesses 4

# A quick part of the tests, with the oldest versions that pyproject.toml allows laid over the installed ones.
# The list has no test that needs ONNX, Ray or Chronos, whose installed builds want a newer NumPy.
test-oldest: $(VENV)/.installed-test $(OLDEST)/pins.txt
	PYTHONPATH="$(abspath $(OLDEST))" $(BIN)/python .ci/oldest.py --check
	PYTHONPATH="$(abspath $(OLDEST))" $(BIN)/pytest --numprocesses auto --maxprocesses 4 --disable-warnings @.ci/oldest-tests.txt

lint: $(VENV)/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# On Linux, PyPI's torch is a CUDA build of several gigabytes. Take the small CPU build: from a local wheel if pip
# knows of one, or else from PyTorch's own index, or as a last resort whatever PyPI has.
$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --no-deps --no-index "$(TORCH)" 2>/dev/null \
		|| $(BIN)/pip install --quiet --no-deps --retries 1 --index-url https://download.pytorch.org/whl/cpu "$(TORCH)" \
		|| $(BIN)/pip install --quiet "$(TORCH)"
	$(BIN)/pip install --quiet --editable .
	touch $@

$(OLDEST)/pins.txt: pyproject.toml .ci/oldest.py | $(VENV)/.installed
	rm -rf "$(OLDEST)"
	$(BIN)/pip install --quiet --no-compile --no-warn-conflicts --target "$(OLDEST)" $$($(BIN)/python .ci/oldest.py)
	$(BIN)/python .ci/oldest.py > "$@"

$(VENV)/.installed-%: $(VENV)/.installed
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
