"""Finds transcript files, tails them and decodes their lines. The format's versions and oddities end here."""
