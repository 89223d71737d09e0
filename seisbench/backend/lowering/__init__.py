"""From an equation to C. The only part of the tuned variant that imports Devito."""
