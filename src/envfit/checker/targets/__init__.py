"""Each kind of target, read into what its installer would take on each platform."""
