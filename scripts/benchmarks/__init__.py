"""Time envfit beside other tools. Exits with 1 if an aim is missed."""
