# `make help` lists the targets.

SHELL := bash
CARGO ?= cargo
PREFIX ?= /usr/local
DEMO := target/demo

.PHONY: all help demo install test instructions lint clean

all: ## Build the launcher, the libraries and the tools
	scripts/packages build
	$(CARGO) build --release --features ibverbs -p oxmpi-c -p oxmpi-open-mpi -p oxmpi-standard-abi -p oxmpi-launcher -p oxmpi-bench

help: ## Show this list
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' $(MAKEFILE_LIST) | expand -t 20

demo: ## Install what is missing, build, and run a job and a short benchmark
	scripts/packages build
	scripts/install --one-library $(DEMO)
	$(CARGO) build --release -p oxmpi --example pi
	$(DEMO)/bin/mpirun -n 4 "$${CARGO_TARGET_DIR:-target}/release/examples/pi"
	$(DEMO)/bin/mpirun -n 2 $(DEMO)/bin/oxmpi-bench latency --max-size 64K
	$(DEMO)/bin/mpirun -n 4 $(DEMO)/bin/oxmpi-bench allreduce --max-size 1K --validate

install: export INSTALL_PREFIX = $(value PREFIX)
install: ## Install in PREFIX (default /usr/local)
	scripts/packages build
	prefix=$$INSTALL_PREFIX; scripts/install "$${prefix/#\~\//$$HOME/}"

test: ## Install what is missing, and run every test
	scripts/packages build test
	$(CARGO) build --workspace --all-features --all-targets
	$(CARGO) test --workspace --all-features --no-fail-fast

instructions: ## Check that a small message stays within its budget of instructions
	scripts/packages build test
	scripts/install --no-tools --one-library --features '' target/bench
	scripts/instructions target/bench

lint: ## Check formatting, lints, rustdoc and scripts
	scripts/packages build test lint
	scripts/lint

clean: ## Remove what was built
	$(CARGO) clean

-include make/*.mk
