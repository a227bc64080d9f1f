"""Whole tables of any size: what `estimate_groups` and its Spark twin are made of."""
