"""`timer-xl-zero`: a Timer-XL whose shapes do not depend on the table, so that one set of weights serves them all."""
