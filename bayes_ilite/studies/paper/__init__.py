"""The experiments of the iLITE paper. Each simulates one setting and returns a table of curves."""
