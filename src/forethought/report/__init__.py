"""Metrics, figures and a page, from stored records. Nothing is imported here, so `metrics` loads no Matplotlib."""
