"""Reading problems from files, and writing results to them."""
