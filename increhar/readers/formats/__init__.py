"""One parser for each file format other than tables."""
