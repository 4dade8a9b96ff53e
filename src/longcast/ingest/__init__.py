"""From a user's table to a panel: its roles, its grid, the encoding of its inputs and its split."""
