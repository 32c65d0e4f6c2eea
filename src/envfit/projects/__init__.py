"""From a repository and from flags to a request. None of its code runs."""
