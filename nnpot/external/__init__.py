"""Other people's models, behind the contract that nnpot's own engine keeps."""
