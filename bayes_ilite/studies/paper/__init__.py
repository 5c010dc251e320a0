"""The experiments of the iLITE paper."""
