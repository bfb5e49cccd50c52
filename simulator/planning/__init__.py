"""What each budget of updates would buy, and how large a link its traffic needs."""
