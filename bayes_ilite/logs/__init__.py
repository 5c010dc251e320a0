"""ActionLog and its readers: the only code that meets users' files."""
