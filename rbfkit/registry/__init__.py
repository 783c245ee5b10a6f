"""Look up components by name, and attribute their exceptions and invalid results to them."""
