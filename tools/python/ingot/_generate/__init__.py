"""Models of the transformers library: from a name to tokens."""
