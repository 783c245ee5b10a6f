"""Data generators, command runners and fixtures that tests of several packages share."""
