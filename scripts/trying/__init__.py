"""Check envfit against real packages and tools, which takes too long for the tests."""
