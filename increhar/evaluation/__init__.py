"""Metrics on clips and events, version comparison and model diagnosis."""
