"""The PyMC model, and the epochs and whitening that make it quick to sample."""
