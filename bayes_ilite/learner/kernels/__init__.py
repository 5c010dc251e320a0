"""The compiled parts of the policies."""
