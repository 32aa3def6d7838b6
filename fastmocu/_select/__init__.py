"""From a scorer to picks: the request, ties, batch rules and the search for the best."""
