BIN := .venv/bin
PYTHON ?= $(if $(realpath $(BIN)/python),$(BIN)/python,python3)

# Without bytecode, every start of Snakemake and of a rank compiles its modules again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup bundle choose tools run test test-all test-quick test-full test-gpu lint format reference bench interruptions

# make setup TORCH=none. docs/install.md has the variables, and .venv remembers them.
setup: .venv/installed

# They count only on make's command line, as other projects' guides export such names.
CHOICES := TORCH EXTRAS BUNDLE
GIVEN := $(strip $(foreach x,$(CHOICES),$(if $(filter command,$(origin $x)),$x)))
EXPORTED := $(strip $(foreach x,$(CHOICES),$(if $(filter environment,$(origin $x)),$x)))
NOTE := $(if $(EXPORTED),@echo "note: The environment's $(EXPORTED) is ignored. Give it after make.")
BOOTSTRAP := $(if $(EXPORTED),env $(addprefix -u ,$(EXPORTED)) )$(PYTHON) -m bootstrap

.venv/installed: pyproject.toml constraints.txt $(if $(GIVEN),choose)
	$(NOTE)
	$(BOOTSTRAP) setup

# make bundle TORCH=cu126 FOR_PYTHON=3.12
bundle:
	$(NOTE)
	$(BOOTSTRAP) bundle

tools: setup
	@test -x $(BIN)/pytest || { echo "error: Tests and lint need torch and the extra dev, which" \
		".venv lacks. To add them: make setup $$($(BIN)/python -c 'import torch' 2>/dev/null ||\
		echo 'TORCH=cpu ')EXTRAS=dev" >&2; exit 1; }

# make run CAMPAIGN=site.yaml
run: setup
	$(BIN)/seatrial run "$${CAMPAIGN:-config/config.yaml}"

test: lint test-quick

test-all: test
	$(MAKE) test-full

# Two test processes run at once where tests/rigs/lane works. LANES=4 asks for more, LANES= for one.
LANES ?= $(shell tests/rigs/lane -c '' 2>/dev/null && echo 2)
IN_LANES = --dist loadfile --no-loadscope-reorder --tx "$(LANES)*popen//python=tests/rigs/lane"

test-quick: TIER := not full
test-full: TIER := full
# pytest exits with 5 if a tier has no test that must run alone.
test-quick test-full: tools
	$(BIN)/pytest -m "$(TIER) and not alone" $(if $(LANES),$(IN_LANES))
	$(BIN)/pytest -m "$(TIER) and alone" || [ $$? = 5 ]

# make test-gpu PYTHON=python3 PART="driver gemm". It installs nothing; see docs/install.md.
# Without a GPU this fails, where `make test-all` skips the same tests.
test-gpu:
	PYTHONPATH="$$PWD/workflow/scripts$${PYTHONPATH:+:$$PYTHONPATH}" $(PYTHON) -m tests.gpu "$$PART"

lint: tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/snakefmt --check Snakefile workflow
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

format: tools
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(BIN)/snakefmt Snakefile workflow

reference: setup
	$(BIN)/seatrial schema > workflow/schemas/campaign.schema.json
	sed -i '/^<!-- The rest is written/q' docs/campaign.md
	{ echo; $(BIN)/seatrial schema --markdown; } >> docs/campaign.md

# Intel MPI has the file names of the MPICH wheel, so it needs an environment of its own.
.venv/imb/bin/IMB-MPI1:
	$(PYTHON) -m venv .venv/imb
	.venv/imb/bin/python -m pip install impi-rt

.venv/dlio/bin/dlio_benchmark:
	$(PYTHON) -m venv .venv/dlio
	.venv/dlio/bin/python -m pip install --requirement benchmarks/dlio-requirements.txt
	.venv/dlio/bin/python -m pip install --no-deps dlio-benchmark==2.0.0

# make bench DIR=/folder/on/the/disk ONLY="mpi compute"
bench: setup .venv/dlio/bin/dlio_benchmark $(if $(filter x86_64,$(shell uname -m)),.venv/imb/bin/IMB-MPI1)
	$(BIN)/python -m benchmarks $(if $(DIR),--dir "$$DIR") $(if $(ONLY),--only $(ONLY))

interruptions: tools
	$(BIN)/python -m tests.rigs.interruptions local
	$(BIN)/python -m tests.rigs.interruptions slurm
