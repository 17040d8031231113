"""The kinds of recipe, each with the code that measures its runs."""
