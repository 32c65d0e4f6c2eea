"""One thin function for each command: it reads the arguments, and hands them to a subject."""
