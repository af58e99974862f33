"""Readers of tabular files: tables of joints (delimited text, Excel, Parquet) and label files."""
