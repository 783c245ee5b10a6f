"""The features of text columns."""
