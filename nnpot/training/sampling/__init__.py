"""The structures that a teacher labels, and the stages in which it does so."""
