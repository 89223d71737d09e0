"""One thin module a vendor's library. They are all the code that only a card can run."""
