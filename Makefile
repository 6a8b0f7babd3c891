PYTHON ?= python3
BIN := .venv/bin
# The build of torch: cpu, cu126 or cu130. A GPU's install stays when it is used on a machine without one.
SUITED := $(shell $(PYTHON) -m relspace.runtime.gpus)
KEPT := $(patsubst .venv/installed-%,%,$(wildcard .venv/installed-cu*))
TORCH ?= $(if $(filter cpu,$(SUITED)),$(or $(KEPT),cpu),$(SUITED))
TORCH_INDEXES ?= https://download.pytorch.org/whl
PINNED := $(shell grep '^torch==' constraints.txt)+$(TORCH)
EXTRA := $(if $(filter cpu,$(TORCH)),cpu,gpu)
INSTALLED := .venv/installed-$(TORCH)
export DATA TEXT

.PHONY: setup demo test lint

setup: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
ifeq ($(TORCH),)
	$(error no build of torch suits this machine; `make setup TORCH=cpu` installs for its CPU)
endif
	$(PYTHON) -m venv .venv
	@# Another build of torch would satisfy the pin, and the two builds of FAISS share files.
	if ls .venv/installed-* 2>/dev/null | grep -qvx $@; then $(BIN)/pip uninstall -y torch faiss-cpu faiss-gpu; fi
	rm -f .venv/installed-*
ifneq ($(TORCH),cu130)
	@# From pip's own sources, else from PyTorch's index. PyPI's build, cu130, also runs on a CPU.
	$(BIN)/pip install --no-deps $(PINNED) 2>/dev/null \
		|| $(BIN)/pip install $(PINNED) --index-url $(TORCH_INDEXES)/$(TORCH) --retries 1 --timeout 15 \
		|| test $(TORCH) = cpu
endif
	$(BIN)/pip install --constraint constraints.txt --editable ".[$(EXTRA),pretrain,onnx,spacy,dev]"
	touch $@

demo: setup
	PATH="$(CURDIR)/$(BIN):$$PATH" bash launch/demo.sh "$$DATA"

test: setup
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
