"""Reads the site and its recipes, and fills a recipe in for one run."""
