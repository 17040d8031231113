"""Reads and edits a DynamoGraphDeployment, called a graph here, in its v1alpha1 or v1beta1 schema."""

from benchwatch.recipes.dynamo.editing import edited
from benchwatch.recipes.dynamo.parts import KIND, endpoint_of, is_graph, name_budget, parts_of

__all__ = ["KIND", "edited", "endpoint_of", "is_graph", "name_budget", "parts_of"]
