"""Why a forecast is what it is, in the user's own names and times. Names no network."""
