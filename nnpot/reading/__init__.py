"""Files, SMILES and objects as people have them, turned into checked structures and frames."""
