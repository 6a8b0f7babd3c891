PYTHON ?= python3
BIN := .venv/bin
DEVICE := $(shell nvidia-smi -L >/dev/null 2>&1 && echo gpu || echo cpu)
INSTALLED := .venv/installed-$(DEVICE)
export DATA

.PHONY: setup demo test lint

setup: $(INSTALLED)

# The two FAISS builds share files, so the other one goes first.
$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	if ls .venv/installed-* 2>/dev/null | grep -qv $(DEVICE); then $(BIN)/pip uninstall -y faiss-cpu faiss-gpu; fi
	rm -f .venv/installed-*
	$(BIN)/pip install --constraint constraints.txt --editable ".[$(DEVICE),pretrain,onnx,spacy,dev]"
	touch $@

demo: setup
	PATH="$(CURDIR)/$(BIN):$$PATH" bash launch/demo.sh "$$DATA"

test: setup
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
