"""Every file that envfit generates, from a plan or from a lock."""
