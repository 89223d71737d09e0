"""One module a wave equation, and the four operators assembled once for all of them."""
