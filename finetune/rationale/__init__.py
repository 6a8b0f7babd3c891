"""The rationale graph of Zhang et al. (2021)."""
