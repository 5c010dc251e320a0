"""iLITE in closed form, with its measures, guarantees and baselines."""
