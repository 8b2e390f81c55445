"""`pcx import`: from a file as people save it to the rows of bulk calls."""
