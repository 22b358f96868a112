"""Tributary beside its peers: data, queries, engines, and the judge of their answers.

Start at `__main__`. The end-to-end tests use the same modules at a small scale.
"""
