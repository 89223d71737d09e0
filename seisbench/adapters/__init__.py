"""Outside programs that follow docs/programming/outside-programs.md, to run or to copy."""
