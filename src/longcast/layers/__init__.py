"""The building blocks that networks share. None of them sees a table."""
