.PHONY: test-jobs-full test-as-user packages

test: export RUSTDOC = $(CURDIR)/scripts/strict-rustdoc

test-jobs-full: ## Run the hazards at full size (9 GiB), and collectives at 1 to 9 and 16 ranks
	$(CARGO) build --workspace --all-features --all-targets
	TEST_FULL=1 $(CARGO) test --workspace --all-features --test jobs -- --test-threads 1

test-as-user: ## Build a new crate against this repository's git URL, and run it
	scripts/check-as-user

packages: ## Pack every published crate, and check that it builds alone, with its tests
	scripts/packages build
	scripts/check-packages
