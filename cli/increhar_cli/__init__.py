"""The `increhar` command. It parses, calls the library and prints."""
