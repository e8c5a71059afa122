"""The pieces of measure_compare.py."""
