"""What the page draws of a session or a project: the flow graph, the files-and-commands graph and their details."""

from cc_langfuse.insights.views.graph import graph_json

__all__ = ["graph_json"]
