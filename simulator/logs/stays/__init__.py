"""Step 3: a start and an end for each stay, from a row for each stay or for each event."""
