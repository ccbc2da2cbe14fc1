# Measuring oxmpi beside other MPIs, and the pages that are made from the code.
.PHONY: bench settings

ROUNDS ?= 5

bench: ## Install other MPIs, measure, and redraw docs/performance.md (PARTS=..., ROUNDS=N)
	scripts/install --no-tools --one-library --features '' target/bench
	cargo build --release -p oxmpi-bench --example cases
	python3 -B bench/compare --prefix target/bench --rounds $(ROUNDS) $(BENCH_FLAGS) \
		--rust-cases $(or $(CARGO_TARGET_DIR),target)/release/examples/cases $(PARTS)

settings: ## Rewrite the tables of docs/settings.md and docs/tuning.md from the declarations
	TEST_REWRITE=1 cargo test -p oxmpi-bench --test tools settings_page::
