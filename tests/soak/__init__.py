"""Injects faults, and checks what must hold after each. See docs/dev/faults.md."""
