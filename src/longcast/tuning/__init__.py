"""`tune`: the search for better settings than the defaults."""
