"""The published variants of the method. Lower layers reach them only through `increhar.config.components`."""
