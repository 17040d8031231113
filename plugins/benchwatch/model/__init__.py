"""The plain data that every other layer shares: recipes, clusters, runs, rows and errors."""
