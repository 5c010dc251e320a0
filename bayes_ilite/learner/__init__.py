"""What a learner is: its beliefs, its policy and its adjustments."""
