PYTHON ?= python3
BIN := .venv/bin
TSL := .venv-tsl
OLDEST := .venv-oldest
# What setup.cfg requires, with some extras, a line each.
requirements = $(PYTHON) -c "import configparser as c; p = c.ConfigParser(); p.read('setup.cfg'); \
	print(p['options']['install_requires'], *(p['options.extras_require'][each] for each in '$(1)'.split()))"

.PHONY: install forecast demo serve test quick lint docs tsl oldest gpu

install: .venv/.installed

# The next hour on a simulated city's motorways, from the pretrained model.
forecast: .venv/.installed | simulated/speeds.csv
	$(BIN)/stforecast forecast simulated/speeds.csv --unit km/h --out forecast.png

simulated/speeds.csv: | .venv/.installed
	$(BIN)/stforecast simulate

demo: .venv/.installed
	$(BIN)/stforecast demo --out runs/demo --overwrite

# The dashboard, with a simulated city's readings played through it. After a stop, it goes on from there.
serve: .venv/.serving
	test -f runs/city-demo/metrics.json || $(BIN)/stforecast demo --city --out runs/city-demo --resume
	$(BIN)/stforecast serve runs/city-demo --replay demo --pace 4

test: .venv/.developing
	$(BIN)/pytest -q -n 2 --dist loadfile

quick: .venv/.developing
	$(BIN)/pytest -q -n 2 --dist loadfile -m "not slow"

lint: .venv/.developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The manual, as a site in site/. A broken link fails it.
docs: .venv/.developing
	$(BIN)/mkdocs build --strict

# Tries the GPU path and writes runs/gpu.json. ARGS go to the script, as in ARGS="speeds.csv --graph roads.csv".
gpu: .venv/.developing
	$(BIN)/python -m benchmarks.gpu $(ARGS)

# tsl needs compiled extensions that pip cannot build, so its tests get a conda environment.
tsl: $(TSL)/.installed
	$(TSL)/bin/python -c "import tsl"
	$(TSL)/bin/python -m pytest -q tests/tsl

# The tests, or only those in TESTS, on the minimum version of every requirement.
oldest: $(OLDEST)/.installed
	$(OLDEST)/bin/pytest -q $(TESTS)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: setup.cfg | $(BIN)/pip
	$(BIN)/pip install -q torch==2.13.0 -e .
	touch $@

.venv/.serving: .venv/.installed
	$(BIN)/pip install -q -e ".[serve]"
	touch $@

# pip writes bytecode on one core. A few files of torch are for newer Pythons, so failures are ignored.
.venv/.developing: setup.cfg | $(BIN)/pip
	$(BIN)/pip install -q --no-compile -e ".[dev]"
	$(BIN)/python -m compileall -qq -j0 -x '/tests/|/transformers/models/' .venv/lib || true
	touch $@ .venv/.installed .venv/.serving

# conda-forge's torch-scatter fixes the version of torch, so pip is kept from replacing it.
$(TSL)/.installed: setup.cfg
	micromamba create -q -y -p ./$(TSL) -c conda-forge python=3.11 "pytorch=*=cpu*" pytorch_scatter pytorch_sparse pip
	$(call requirements,tsl) | grep -v '^torch>' > $(TSL)/requirements.txt
	$(TSL)/bin/python -m pip install -q -r $(TSL)/requirements.txt pytest hypothesis
	$(TSL)/bin/python -m pip install -q --no-deps -e .
	touch $@

$(OLDEST)/.installed: setup.cfg
	$(PYTHON) -m venv $(OLDEST)
	$(call requirements,onnx serve) | sed 's/>=/==/; s/,<.*//' > $(OLDEST)/requirements.txt
	$(OLDEST)/bin/pip install -q --no-compile -r $(OLDEST)/requirements.txt -e . pytest hypothesis markdown-it-py playwright
	touch $@
