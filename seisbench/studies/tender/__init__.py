"""Freezing a tender, answering it as a vendor, and repeating a part on the delivered machine."""
