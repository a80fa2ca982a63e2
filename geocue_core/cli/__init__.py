"""The `geocue` command."""
