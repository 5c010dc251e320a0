"""Work that takes many fits or many simulated runs."""
