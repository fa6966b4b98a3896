"""What the functional tests and the benchmarks share. See docs/dev/development.md."""
