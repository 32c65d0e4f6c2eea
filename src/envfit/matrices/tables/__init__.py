"""One module per kind of row: its frozen value and its schema."""
