"""The schemas, codecs and migrations of a model in a registry. No module here imports torch."""
