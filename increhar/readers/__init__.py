"""Read clips from files, directories and arrays. Nothing in this package imports torch."""
