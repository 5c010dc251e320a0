"""How pulls and rewards become a mean and a σ for each arm; one kind a file."""
