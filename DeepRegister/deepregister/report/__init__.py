"""One self-contained HTML page that shows a registration to a clinician."""
