"""The iterations, the loop that runs them, and the choice among them."""
