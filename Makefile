# Each target installs what it lacks: pinned tools into a cache outside the checkout, and system packages with apt.
# All of them share one debug build.
SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.PHONY: test demo lint lint-rust lint-scripts

test:
	tests/packages base containers
	cargo test --locked

demo:
	@tests/packages base
	@tests/sandbox/run -- tests/demo

lint: lint-scripts lint-rust

lint-scripts:
	tests/packages base
	tools=$$(tests/sandbox/install python lint) && PATH=$$tools:$$PATH && \
	mapfile -t python < <(git ls-files '*.py') && \
	ruff check "$${python[@]}" && \
	ruff format --check "$${python[@]}" && \
	mypy --strict --config-file tests/sandbox/pyproject.toml "$${python[@]}" && \
	git grep -nIE '^#!.*\b(ba)?sh$$' -- ':!templates' | sed -n 's/:1:#!.*//p' | xargs shellcheck && \
	git ls-files -- '*.github/workflows/*.yml' | xargs --no-run-if-empty actionlint

# With `ring` beside aws-lc, rustls has two providers, picks none, and panics at the first connection.
lint-rust:
	cargo fmt --check
	packages=$$(cargo tree --locked --edges all --prefix none) && \
	if grep '^ring v' <<< "$$packages"; then echo "ring is in the build: see cargo tree -e features -i ring" >&2; exit 1; fi
	cargo clippy --locked --all-targets -- --deny warnings
