"""Network definitions, the model file and the bundled weights."""
