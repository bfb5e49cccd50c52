"""Step 1: any file that a log comes in, as a table with named columns."""
