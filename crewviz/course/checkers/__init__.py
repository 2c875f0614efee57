"""The exercises' checkers. Each tries a learner's answer on the real engine, and explains the first mistake."""
