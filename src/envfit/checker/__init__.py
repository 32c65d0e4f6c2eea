"""`check`: whether what is pinned, as it stands, runs on a team's machines."""
