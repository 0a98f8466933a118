"""From counts to answers: evidence is gathered once, and an estimator turns it into probabilities."""
