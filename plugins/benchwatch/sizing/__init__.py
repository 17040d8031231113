"""Which layouts of a model are worth GPU time."""
