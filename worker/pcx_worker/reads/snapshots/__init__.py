"""Snapshots: private copies that hold only the rows one account may see, updated row by row."""
