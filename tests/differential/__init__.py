"""Compares what comes back from a scratch sandbox with git's result. See docs/dev/development.md."""
