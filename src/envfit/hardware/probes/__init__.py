"""Each asks one source what this host has."""
