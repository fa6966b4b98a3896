"""Compares a scratch sandbox's work with what git gives. See docs/dev/development.md."""
