"""The only code that meets users' files and tables."""
