"""The saved format: its container, its schema, and the migration of earlier versions."""
