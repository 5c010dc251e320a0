"""From a model to a Fit: by NUTS, by exact inversion, or from draws made elsewhere."""
