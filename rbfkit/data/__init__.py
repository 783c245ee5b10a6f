"""Reading of tables, and inference and parsing of their column types."""
