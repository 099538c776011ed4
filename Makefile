PYTHON ?= python3
PROFILE ?= demo
GPU_PYTHON ?= 3.12
CARRIED := accelerate annotated-types click cloudpickle defusedxml hypothesis iniconfig joblib lru-dict nltk peft pluggy psutil \
	py3langid pydantic pydantic-core pytest ruamel.yaml sortedcontainers tenacity textblob typing-extensions typing-inspection
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt

# uv installs no bytecode. Unless Python may cache it, every notebook's kernel compiles torch and transformers anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: reproduce figures lab test quick gpu gpu-packages notebooks languagetool textattack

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

quick: .venv/test  ## the tests that need no download, browser or server
	OMP_NUM_THREADS=1 HF_HUB_OFFLINE=1 $(BIN)/pytest -q --numprocesses=2 --dist=worksteal -m "not slow"

# Nothing needs to be installed but torch, transformers and what usually comes with them.
gpu: export PYTHONPATH := $(CURDIR):$(CURDIR)/.gpu-packages
gpu:  ## every GPU check and the GPU benchmark, with no download; it fails if there is no GPU
	@mkdir -p .gpu-packages && ln -sfn ../notebooks/study .gpu-packages/clare_study
	@$(PYTHON) -c 'from clarelib.models.hardware import best_device; best_device("cuda")'
	CLARE_TEST_DEVICE=cuda $(PYTHON) -m pytest -q -s tests/test_gpu.py

gpu-packages: $(BIN)/uv  ## gathers what `make gpu` needs besides those, to carry to a machine with no network
	$(BIN)/uv pip install --quiet --constraint constraints.txt --target .gpu-packages \
		--python-version $(GPU_PYTHON) --python-platform linux --only-binary :all: --no-deps $(CARRIED)

notebooks: .venv/test  ## store fresh outputs in the notebooks, figures/cpu and the docs' tables
	$(BIN)/python tests/stored_outputs.py

languagetool: $(BIN)/uv  ## a local server from Maven Central, where LanguageTool's own download is out of reach
	mvn --batch-mode --quiet --file data/languagetool/pom.xml dependency:copy-dependencies jar:jar \
		-Dinto="$(CURDIR)/.venv/languagetool"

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
