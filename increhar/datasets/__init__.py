"""Conversion of public data sets from their download formats to increhar's."""
