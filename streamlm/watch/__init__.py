"""Find the surprising lines or traces of a stream: score each against what came before, then learn it."""
