"""Each judge tries a learner's answer on the real engine, and explains the first thing that is amiss."""
