"""The methods of `leaderboard`, and the numerical code that they share."""
