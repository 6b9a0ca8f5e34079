"""One generator for each combinator. Each opens with its algorithm."""
