"""What the scripts share. It needs nothing but Python."""
