# Everything that these rules create or download is under target/, but for the demo's cache/.

PYTHON ?= python3
VENV ?= target/venv
MODELS ?= target/models
PARSERS ?= onnx pickle code export shapes
FUZZ_SECONDS ?= 300
LAST_RELEASE ?= c412561

DEBUG = target/debug/kiln
RELEASE = target/release/kiln
RTX = target/tmp/rtx-1.7
BENCHED = $(addprefix $(MODELS)/,swinir resnet18 minilm swin_t distilgpt2)
PYTEST = $(VENV)/bin/python -m pytest
export PYTHONPATH = scripts

.PHONY: demo test bless lint semver test-models test-opsets test-gpu test-pytorch sweep fuzz bench bench-gpu debug release tools

demo: debug
	$(DEBUG) setup tensorrt-rtx --dir $(RTX)
	$(DEBUG) convert pipelines/classifier.onnx -o target/demo/classifier.engine \
	    --target tensorrt-rtx --tensorrt $(RTX) --cache-dir cache \
	    --dim batch=1:4:8 --dim words=4:16:64 --range tokens=0..99
	$(DEBUG) inspect target/demo/classifier.engine

test: debug $(VENV)/for-tests tools
	cargo test --locked
	KILN=$(DEBUG) $(PYTEST)

# Rewrites the expected graphs, the snapshots of messages and the generated pages.
bless:
	KILN_BLESS=1 cargo test --locked -- graphs:: messages:: manual

lint: $(VENV)/for-lint
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

# Needs cargo-semver-checks. Without --release-type, a raised version number would excuse a break.
semver:
	cargo semver-checks --package modelkiln --default-features --baseline-rev $(LAST_RELEASE) --release-type minor

test-models: release $(VENV)/for-benches
	$(RELEASE) setup tensorrt-rtx --dir $(RTX)
	KILN=$(RELEASE) KILN_TENSORRT=$(CURDIR)/$(RTX) $(PYTEST) -m models

# Each lowering at every opset for every target. `test` takes only a cross-section of those pairs.
test-opsets: release $(VENV)/for-tests
	cargo build --locked --example test_tool
	KILN=$(RELEASE) KILN_EXHAUSTIVE=1 $(PYTEST) tests/python/test_graphs.py

# Takes the cases in tests/cases, and any in $(MODELS).
test-gpu: release $(VENV)/for-tests
	cargo build --locked --example test_tool
	KILN=$(RELEASE) KILN_MODELS=$(MODELS) $(PYTEST) -m gpu

sweep: release $(VENV)/for-benches
	$(VENV)/bin/python scripts/sweep.py $(RELEASE) target/sweep

test-pytorch: release $(VENV)/for-benches
	$(VENV)/bin/python scripts/random_programs.py $(RELEASE)
	$(VENV)/bin/python scripts/opinfo.py $(RELEASE)

# Needs cargo-fuzz. The parsers are safe Rust, so they need no sanitizer, and thus no nightly compiler.
fuzz: $(VENV)/for-tests
	$(VENV)/bin/python scripts/fuzz_seeds.py target/corpus
	for parser in $(PARSERS); do \
	    cargo fuzz run --fuzz-dir .fuzz --sanitizer none $$parser target/corpus/$$parser \
	        -- -max_total_time=$(FUZZ_SECONDS) -max_len=16384 -timeout=30 || exit; \
	done

bench: release $(MODELS)
	$(VENV)/bin/python benches/peers.py $(RELEASE) $(BENCHED)
	$(VENV)/bin/python benches/peers.py $(RELEASE) $(BENCHED) --from model.pt
	$(VENV)/bin/python benches/peers.py $(RELEASE) $(BENCHED) --from model.pt2
	$(VENV)/bin/python benches/scaling.py $(RELEASE)
	cargo build --locked --release --example test_tool
	$(VENV)/bin/python benches/reference.py target/release/examples/test_tool $(addprefix $(MODELS)/,resnet50 minilm)

bench-gpu: release $(MODELS)
	$(VENV)/bin/python benches/builds.py $(RELEASE) $(addprefix $(MODELS)/,resnet18 lstm vit_tiny minilm swinir)
	$(VENV)/bin/python benches/precision.py $(RELEASE) tests/cases/fp16_overflow \
	    $(addprefix $(MODELS)/,resnet18 swinir minilm)
	$(VENV)/bin/python benches/check.py $(RELEASE) $(BENCHED)

# An S3 server and a linter. The tests that need them are skipped without them.
tools:
	-test -x target/tools/bin/rclone || micromamba create -q -y -p $(CURDIR)/target/tools -c conda-forge rclone actionlint

debug:
	cargo build --locked

release:
	cargo build --locked --release

$(MODELS): | $(VENV)/for-benches
	$(VENV)/bin/python scripts/export_models.py $@.partial
	mv $@.partial $@

$(VENV)/for-tests: tests/python/requirements.txt
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install -q -r $<
	touch $@

$(VENV)/for-lint: $(VENV)/for-tests
	$(VENV)/bin/pip install -q ruff==0.17.8 mypy==2.5.0
	touch $@

$(VENV)/for-benches: benches/requirements.txt $(VENV)/for-tests
	$(VENV)/bin/pip install -q -r $<
	touch $@
