"""Policies, one a file. docs/architecture.md shows how to add one."""
