"""Whole tables of any size: what `fit`, `estimate_groups` and their Spark twins are made of."""
