"""The operations that commit a new version. torch is imported only when one of them trains."""
