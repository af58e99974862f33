"""The HTML report and the descriptions of versions."""
