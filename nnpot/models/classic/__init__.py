"""The models from which the field grew. They are imported only when one is used."""
