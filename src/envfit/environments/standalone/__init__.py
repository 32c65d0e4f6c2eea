"""Code for the Python that envfit installs, which may be 3.6. It imports nothing from envfit."""
