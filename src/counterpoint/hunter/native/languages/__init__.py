"""The runners of native tests, one for each language."""
