"""Fit: its tables, its checks, its groups for ArviZ and its file."""
