"""From typed columns to the features of a network: column encoders, then transforms."""
