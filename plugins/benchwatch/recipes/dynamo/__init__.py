"""A DynamoGraphDeployment, in either of its schemas."""

from benchwatch.recipes.dynamo.editing import edited
from benchwatch.recipes.dynamo.parts import KIND, endpoint_of, is_graph, name_budget, parts_of

__all__ = ["KIND", "edited", "endpoint_of", "is_graph", "name_budget", "parts_of"]
