.PHONY: test-example-transport

EXAMPLE_TRANSPORT := --manifest-path examples/unix-transport/Cargo.toml

# It starts from the workspace's lock file, so that both use the same versions.
test-example-transport: ## Lint and test a transport that lives outside the workspace
	cp Cargo.lock examples/unix-transport/
	$(CARGO) build -p oxmpi-launcher
	$(CARGO) fmt $(EXAMPLE_TRANSPORT) --check
	$(CARGO) clippy $(EXAMPLE_TRANSPORT) --target-dir target --all-targets -- -D warnings
	$(CARGO) test $(EXAMPLE_TRANSPORT) --target-dir target
