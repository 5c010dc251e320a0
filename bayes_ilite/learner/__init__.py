"""What a learner is: its beliefs, its link and its policy."""
