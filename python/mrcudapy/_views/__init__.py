"""How records look to a person. The commands, `print` and notebooks all draw with these."""
