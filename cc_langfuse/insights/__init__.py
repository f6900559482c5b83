"""Usage, findings, graphs and reports, computed once for the page, the CLI and the alerts."""
