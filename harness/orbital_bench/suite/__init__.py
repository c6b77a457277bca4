"""The description of a study, and its YAML form."""
