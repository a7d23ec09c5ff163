"""Open files, databases and in-memory tables as sheets. The entry point is `dispatch.open_sheets`."""
