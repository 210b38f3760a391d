"""Training and testing on a user's own labels."""
