"""One folder a back end, and what they share. `protocol` says what a back end must do."""
