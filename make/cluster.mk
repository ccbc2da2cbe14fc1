# The long forms of the launcher's tests. The first two need root, for namespaces and sshd.
.PHONY: soak chaos fuzz-launcher

soak: ## 1,000 launches across three hosts
	cargo build -p oxmpi-launcher
	TEST_FULL=1 cargo test -p oxmpi-tests --test cluster scale::

chaos: ## 500 jobs with random kills, stops and link cuts
	cargo build -p oxmpi-launcher
	TEST_FULL=1 cargo test -p oxmpi-tests --test cluster chaos:: -- --nocapture

fuzz-launcher: ## 200,000 inputs for each parser of mpirun and PMI
	TEST_FUZZ_CASES=200000 cargo test -p oxmpi-launcher -p oxmpi-pmi --lib --test fuzz
