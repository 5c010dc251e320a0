"""Plots and the HTML report: the only code that imports matplotlib."""
