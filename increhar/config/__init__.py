"""The recipe, its groups of settings, and the table that maps its choices to code. This loads no torch."""
