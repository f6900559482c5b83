"""Usage, activity and the weekly report, computed once for the page, the CLI and the alerts."""
