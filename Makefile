PYTHON ?= python3
PROFILE ?= demo
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt

# uv installs no bytecode. Unless Python may cache it, every notebook's kernel compiles torch and transformers anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: reproduce figures lab test gpu notebooks languagetool textattack

reproduce: .venv/notebooks  ## every table and figure; PROFILE=cpu or paper for real data
	$(BIN)/clare reproduce --profile $(PROFILE)

figures: .venv/notebooks  ## the committed tables and figures again, from the committed records alone
	$(BIN)/clare reproduce --profile cpu --replay

lab: .venv/notebooks
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/jupyter lab notebooks

test: .venv/test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses=2 --dist=worksteal --durations=10

gpu:  ## every GPU check and the GPU benchmark, with no download, in a Python that has torch and pytest
	$(PYTHON) -m pytest -q -s tests/test_gpu.py

notebooks: .venv/test  ## store fresh outputs in the notebooks, figures/cpu and the docs' tables
	$(BIN)/python tests/stored_outputs.py

languagetool: $(BIN)/uv  ## a local server from Maven Central, where LanguageTool's own download is out of reach
	mvn --batch-mode --quiet --file data/languagetool/pom.xml dependency:copy-dependencies \
		-DoutputDirectory="$(CURDIR)/.venv/languagetool"

textattack: $(BIN)/uv  ## the peer of 08_speed, in an environment of its own
	$(PYTHON) -m venv .venv-textattack
	$(BIN)/uv pip install --quiet --python .venv-textattack/bin/python textattack==0.3.11 transformers==4.57.6 \
		'huggingface-hub<1' flair==0.15.1 'datasets>=3' textblob 'setuptools<81'

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt uv

.venv/notebooks .venv/test: .venv/%: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable '.[$*]'
	if command -v mvn >/dev/null; then $(MAKE) languagetool; fi
	touch $@

ifeq ($(PROFILE),paper)
reproduce: .venv/use
.venv/use: .venv/notebooks
	$(INSTALL) --editable '.[use]'
	touch $@
endif
