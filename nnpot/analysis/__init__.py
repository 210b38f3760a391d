"""Reading trajectories, and what is measured along them: relevance, rings and sites."""
