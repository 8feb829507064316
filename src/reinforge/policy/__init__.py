"""A trained agent: its networks, how it acts, and its stored form."""
