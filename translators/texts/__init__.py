"""Find every text in a request, a transcript or a step, and make a copy in which each is replaced."""
