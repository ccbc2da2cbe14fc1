# The C library's targets. The Makefile has `install`, which runs scripts/install.
.PHONY: dist coverage conformance conformance-quick

DIST = oxmpi-$(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)-$(shell uname -m)-linux

dist: ## Make a tarball in target/dist, which works wherever it is unpacked
	scripts/packages build
	rm -rf target/dist/$(DIST)
	scripts/install target/dist/$(DIST)
	tar -C target/dist --owner=0 --group=0 -czf target/dist/$(DIST).tar.gz $(DIST)

coverage: ## Rewrite docs/coverage.md from the table of functions
	TEST_REWRITE=1 $(CARGO) test -p oxmpi-bindings the_coverage_page

conformance: ## Install other people's MPI programs and test suites, and run them on oxmpi
	scripts/packages build test
	scripts/install --no-tools target/conformance/prefix
	conformance/run target/conformance/prefix $(SUITES)

conformance-quick: ## The part of that which CI runs, on the development build
	scripts/packages build test
	$(CARGO) build --workspace --all-features --all-targets
	scripts/install --no-tools --from "$${CARGO_TARGET_DIR:-target}/debug" target/conformance/quick
	conformance/run --quick target/conformance/quick $(SUITES)
