"""The Python API. `reinforge` exports its names, and docs/api.md describes them."""
