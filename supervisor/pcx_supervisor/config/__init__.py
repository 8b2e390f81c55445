"""apps.toml: its keys (`model`), their values (`values`) and how the file is read (`loader`)."""
