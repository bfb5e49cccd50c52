"""Per-user sharing: a rate for each user. `link.PerUserLink` is the way in."""
