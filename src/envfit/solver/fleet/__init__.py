"""Many machines: one release and one Python, and as few builds as possible."""
