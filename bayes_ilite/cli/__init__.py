"""The bayes-ilite command."""
