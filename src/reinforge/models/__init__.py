"""A trained model: how rows become one, its fingerprint, its store, and promotion."""
