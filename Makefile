PYTHON ?= python3
PROFILE ?= demo
GPU_PYTHON ?= 3.12
CARRIED := annotated-types defusedxml lru-dict nltk py3langid pydantic pydantic-core ruamel.yaml tenacity textblob typing-inspection
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt

# uv installs no bytecode. Unless Python may cache it, every notebook's kernel compiles torch and transformers anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: reproduce figures verify lab test quick gpu gpu-training gpu-packages notebooks languagetool textattack

reproduce: .venv/notebooks  ## the paper's tables and figures; PROFILE=cpu or paper for real data
	$(BIN)/clare reproduce --profile $(PROFILE)

figures: .venv/notebooks  ## the committed tables and figures again, from the committed records alone
	$(BIN)/clare reproduce 01 02 03 04 05 06 07 08 09 --profile cpu --replay

verify: .venv/notebooks  ## every committed success against its victim, in plain transformers; it needs the data
	$(BIN)/python -m clare_study.verify

lab: .venv/notebooks
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/jupyter lab --ServerApp.root_dir=. --LabApp.default_url=/lab/tree/notebooks/00_tour.ipynb

test: .venv/test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses=2 --dist=worksteal --durations=10

quick: .venv/test  ## the tests that need no download, browser or server
	OMP_NUM_THREADS=1 HF_HUB_OFFLINE=1 $(BIN)/pytest -q --numprocesses=2 --dist=worksteal -m "not slow"

# Nothing needs to be installed but torch, transformers and what usually comes with them.
gpu gpu-training: export PYTHONPATH := $(CURDIR):$(CURDIR)/build/gpu
gpu:  ## every GPU check and the GPU benchmark, with no download; it fails if there is no GPU
	@$(PYTHON) -c 'import sys, torch; torch.cuda.is_available() or sys.exit("there is no GPU that torch can use")'
	$(if $(wildcard .gpu-packages/*.whl),$(PYTHON) -m pip install --quiet --no-index --no-deps --upgrade \
		--target build/gpu .gpu-packages/*.whl)
	CLARE_TEST_DEVICE=cuda $(PYTHON) -m pytest -q -s tests/test_gpu.py

gpu-training:  ## after `make gpu`: the study's training on that GPU; it needs accelerate too
	@mkdir -p build/gpu && ln -sfn ../../notebooks/study build/gpu/clare_study
	CLARE_TEST_DEVICE=cuda $(PYTHON) -m pytest -q tests/test_gpu_training.py

gpu-packages:  ## gathers what `make gpu` needs besides those, to carry to a machine with no network
	$(PYTHON) -m pip download --quiet --constraint constraints.txt --dest .gpu-packages --no-deps --only-binary :all: \
		--python-version $(GPU_PYTHON) --platform manylinux2014_x86_64 --platform manylinux_2_28_x86_64 $(CARRIED)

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
