"""Times every interface of cc-langfuse. Run `python -m benchmarks --help`."""
