"""The arithmetic behind verdicts, bisections, costs and SLOs. Nothing here reads a store."""
