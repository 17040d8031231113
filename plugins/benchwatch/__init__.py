"""Tells whether an LLM image got slower, by how much and since when."""

__version__ = "0.1.0"
