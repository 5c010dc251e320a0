"""What is done to the beliefs before the policy, or to its probabilities after it; one a file."""
