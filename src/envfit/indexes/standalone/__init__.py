"""Scripts that run in a process of their own. They import nothing from envfit."""
