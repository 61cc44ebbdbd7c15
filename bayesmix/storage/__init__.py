"""What goes to disk: the saved format with its migrations, folders of results, and spreadsheets."""
