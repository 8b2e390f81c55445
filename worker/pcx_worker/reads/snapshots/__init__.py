"""Private copies that hold only the rows one account may see, kept up row by row."""
