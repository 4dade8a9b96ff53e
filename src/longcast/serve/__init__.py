"""A saved model behind HTTP: a thin shell over the front door."""
