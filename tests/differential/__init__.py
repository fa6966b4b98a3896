"""Compares what comes back from a scratch sandbox with what git gives. See docs/development.md."""
