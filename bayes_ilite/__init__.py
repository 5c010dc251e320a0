"""What a bandit learner believed, inferred from its choices alone."""
