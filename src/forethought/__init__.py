"""Forethought gets more right answers per token from any language model."""
