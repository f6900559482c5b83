"""Delivers what the store holds to Langfuse or another OTLP endpoint."""
