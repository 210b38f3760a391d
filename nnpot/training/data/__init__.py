"""A user's labelled structures: reading them, their units, their faults and their splits."""
