"""`auto`: which models to try on a table, and how to blend them."""
