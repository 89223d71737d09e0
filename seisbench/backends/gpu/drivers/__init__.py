"""One thin module for each vendor's library. No other code needs a card to run."""
