"""Demonstrators playing against a bandit, with the truth kept."""
