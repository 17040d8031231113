"""Works out which parallel layouts of a model are worth benchmarking, and how many replicas of them to deploy."""
