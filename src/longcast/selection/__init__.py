"""`auto`: a search among candidates, and the ensemble that it makes of the best."""
