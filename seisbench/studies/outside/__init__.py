"""Timing an outside program, by the protocol of docs/programming/outside-programs.md."""
